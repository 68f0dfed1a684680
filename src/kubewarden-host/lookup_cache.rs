//! Caches look-ups, and lets members that want the same one at the same time share it.
//!
//! Members run on ordinary threads, so a look-up runs as a task on [`BACKGROUND`] while they block on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kubewarden::{HostError, MemberLimits};
use parking_lot::{Condvar, Mutex};

use crate::{BACKGROUND, HostMode};

/// How long the webhook keeps an answer, and so how long a moved tag or a removed signature can go unnoticed.
pub(crate) const MAX_AGE: Duration = Duration::from_secs(10);
/// This is short enough to notice a registry that is back, and long enough to spare one that is not.
const MAX_ERROR_AGE: Duration = Duration::from_secs(1);
const MAX_ENTRIES: usize = 128;

pub(crate) struct LookupCache<T> {
    by_key: Mutex<HashMap<String, Arc<SharedLookup<T>>>>,
    mode: HostMode,
}

struct SharedLookup<T> {
    /// It holds `None` while the look-up is running.
    finished: Mutex<Option<FinishedLookup<T>>>,
    on_finish: Condvar,
}

struct FinishedLookup<T> {
    time: Instant,
    result: Result<T, HostError>,
}

pub(crate) struct PendingLookup<T> {
    lookup: Arc<SharedLookup<T>>,
    deadline: Option<Instant>,
}

impl<T: Clone + Send + 'static> LookupCache<T> {
    pub(crate) fn new(mode: HostMode) -> Self {
        Self { by_key: Mutex::default(), mode }
    }

    /// Joins the look-up for `key`, or starts `work` if there is none that is fresh enough. In the webhook, a `max_age`
    /// of zero turns off both caching and sharing. In a batch, nothing expires.
    ///
    /// `work` goes on after its members have given up, so that their next try finds the answer. It must therefore have
    /// a timeout of its own.
    pub(crate) fn start(
        &self,
        key: &str,
        max_age: Duration,
        limits: &MemberLimits,
        work: impl Future<Output = Result<T, HostError>> + Send + 'static,
    ) -> Result<PendingLookup<T>, HostError> {
        let mut by_key = self.by_key.lock();
        if self.mode == HostMode::Batch {
            let lookup = by_key.entry(key.into()).or_insert_with(|| SharedLookup::spawn(work));
            return Ok(PendingLookup { lookup: lookup.clone(), deadline: None });
        }

        let deadline = Some(limits.deadline);
        let is_cached = !max_age.is_zero();
        if is_cached
            && let Some(lookup) = by_key.get(key)
            && lookup.is_fresh(max_age)
        {
            return Ok(PendingLookup { lookup: lookup.clone(), deadline });
        }
        // A member that is out of time must not start more requests.
        limits.check_time()?;
        // A full cache keeps only the look-ups that are still running.
        let kept_age = if by_key.len() < MAX_ENTRIES { MAX_AGE } else { Duration::ZERO };
        by_key.retain(|_, lookup| lookup.is_fresh(kept_age));
        let lookup = SharedLookup::spawn(work);
        if is_cached {
            by_key.insert(key.into(), lookup.clone());
        }
        Ok(PendingLookup { lookup, deadline })
    }
}

impl<T: Send + 'static> SharedLookup<T> {
    fn spawn(work: impl Future<Output = Result<T, HostError>> + Send + 'static) -> Arc<Self> {
        let lookup = Arc::new(Self { finished: Mutex::new(None), on_finish: Condvar::new() });
        let shared = lookup.clone();
        // A second task waits for the first, so that members are woken even if `work` panics.
        let task = BACKGROUND.spawn(work);
        BACKGROUND.spawn(async move {
            let result = task.await.unwrap_or_else(|error| Err(HostError::TaskFailed(error.to_string())));
            *shared.finished.lock() = Some(FinishedLookup { time: Instant::now(), result });
            shared.on_finish.notify_all();
        });
        lookup
    }

    /// A look-up that is still running counts as fresh.
    fn is_fresh(&self, max_age: Duration) -> bool {
        match &*self.finished.lock() {
            None => true,
            Some(FinishedLookup { time, result: Ok(_) }) => time.elapsed() < max_age,
            Some(FinishedLookup { time, result: Err(_) }) => time.elapsed() < max_age.min(MAX_ERROR_AGE),
        }
    }
}

impl<T: Clone> PendingLookup<T> {
    /// Blocks until the answer or the deadline. `server` is what the message for a timeout calls the other side.
    pub(crate) fn wait(self, server: &'static str) -> Result<T, HostError> {
        let time_left = match self.deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        let mut finished = self.lookup.finished.lock();
        self.lookup.on_finish.wait_while_for(&mut finished, |finished| finished.is_none(), time_left);
        match &*finished {
            Some(finished) => finished.result.clone(),
            None => Err(HostError::TimedOut { server }),
        }
    }
}
