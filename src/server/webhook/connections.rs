//! Bounds the number and the idle time of connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

const MAX_CONNECTIONS: usize = 512;
/// For the handshake and the first request's head.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// Longer than the API server's own 90 s, so that it closes first and never writes to a closing connection.
const MAX_IDLE: Duration = Duration::from_secs(120);

/// What a connection has been used for.
#[derive(Clone, Default)]
pub struct Activity {
    requests: Arc<AtomicU64>,
    /// Whether it has shown a token that is not a tenant's.
    is_trusted: Arc<AtomicBool>,
}

impl Activity {
    pub fn note_request(&self) {
        self.requests.fetch_add(1, Ordering::Relaxed);
    }

    pub fn note_trusted(&self) {
        self.is_trusted.store(true, Ordering::Relaxed);
    }
}

struct Connection {
    task: AbortHandle,
    activity: Activity,
    requests: u64,
    last_active: Instant,
}

#[derive(Default)]
pub struct Connections(Vec<Connection>);

impl Connections {
    /// When full it drops the least useful connection rather than the new one, which may be the API server's.
    pub fn add(&mut self, task: AbortHandle, activity: Activity) {
        if self.0.len() >= MAX_CONNECTIONS {
            self.sweep();
        }
        if self.0.len() >= MAX_CONNECTIONS {
            let usefulness = |index: &usize| {
                let Connection { activity, requests, last_active, .. } = &self.0[*index];
                (activity.is_trusted.load(Ordering::Relaxed), *requests > 0, *last_active)
            };
            let least_useful = (0..self.0.len()).min_by_key(usefulness).unwrap_or_default();
            self.0.swap_remove(least_useful).task.abort();
        }
        self.0.push(Connection { task, activity, requests: 0, last_active: Instant::now() });
    }

    /// Forgets the connections that have ended, and ends those that are idle.
    pub fn sweep(&mut self) {
        let now = Instant::now();
        self.0.retain_mut(|connection| {
            let requests = connection.activity.requests.load(Ordering::Relaxed);
            if requests != connection.requests {
                connection.requests = requests;
                connection.last_active = now;
            } else if now - connection.last_active > if requests == 0 { MAX_SILENCE } else { MAX_IDLE } {
                connection.task.abort();
            }
            !connection.task.is_finished()
        });
    }
}
