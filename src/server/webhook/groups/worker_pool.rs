//! Bounds the threads and the waiting requests of one group, or of one tenant, so that its slowness stays its own.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

const MAX_WAITING: usize = 64;
/// A large request takes several places, so that one pool cannot hold the memory that all bodies share.
const BYTES_PER_PLACE: usize = 512 << 10;

static ALL_TENANTS: Semaphore = Semaphore::const_new(24);

pub struct WorkerPool {
    places: Arc<Semaphore>,
    threads: Arc<Semaphore>,
    is_tenant: bool,
}

pub struct Worker {
    _permits: ([OwnedSemaphorePermit; 2], Option<SemaphorePermit<'static>>),
}

impl WorkerPool {
    /// For work that takes memory and processor time. Three instances at their limit leave memory for others.
    pub const NARROW: usize = 3;
    /// For work that only waits for registries.
    pub const WIDE: usize = 16;

    pub fn new(threads: usize, is_tenant: bool) -> Arc<Self> {
        Arc::new(Self {
            places: Semaphore::new(threads + MAX_WAITING).into(),
            threads: Semaphore::new(threads).into(),
            is_tenant,
        })
    }

    /// `None` where the queue is full, or the deadline passes first.
    pub async fn acquire(&self, bytes: usize, deadline: Instant) -> Option<Worker> {
        let places = self.places.clone().try_acquire_many_owned((1 + bytes / BYTES_PER_PLACE) as u32).ok()?;
        let worker = async {
            let own = self.threads.clone().acquire_owned().await.ok()?;
            Some(Worker {
                _permits: ([places, own], if self.is_tenant { ALL_TENANTS.acquire().await.ok() } else { None }),
            })
        };
        tokio::time::timeout_at(deadline.into(), worker).await.ok()?
    }
}

impl Worker {
    /// The worker stays taken until the work ends, even if the client has left.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, tokio::task::JoinError> {
        let task = kubewarden_host::spawn_low_priority(move || {
            let _worker = self;
            work()
        });
        task.await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_request_takes_the_places_of_many() {
        let (worker_pool, later) = (WorkerPool::new(1, false), Instant::now() + Duration::from_secs(60));
        let large = worker_pool.acquire(MAX_WAITING * BYTES_PER_PLACE, later).await.unwrap();
        assert!(matches!(worker_pool.acquire(0, later).now_or_never(), Some(None)), "it is turned away");
        drop(large);
        let _small = worker_pool.acquire(0, later).await.unwrap();
        assert!(worker_pool.acquire(0, later).now_or_never().is_none(), "it waits");
    }
}
