//! Threads for slow work, kept separate from those that answer the safeguards' admission reviews.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// This runtime starts when the first group or audit needs it.
pub static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("the system gives no more threads")
});

/// Runs `work` on a thread with a nice value of 10, so that a module in a loop cannot slow the safeguards.
pub fn spawn_low_priority<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    BACKGROUND.spawn_blocking(|| {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
        work()
    })
}
