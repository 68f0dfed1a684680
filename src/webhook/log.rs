//! JSON logs on stderr. Lines wait in a bounded buffer, so that a slow log collector never slows admission.

use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tracing::Level;

const FLUSH_EVERY: Duration = Duration::from_millis(50);
/// Past this, lines are dropped.
const MAX_PENDING: usize = 4 << 20;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Buffer;

impl Write for Buffer {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
        if pending.len() < MAX_PENDING {
            pending.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start(level: Level) {
    use tracing_subscriber::layer::SubscriberExt;
    // Libraries log the bodies that they cannot parse, and those may be objects.
    let ours_only = tracing_subscriber::filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let json = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_max_level(level);
    _ = tracing::subscriber::set_global_default(json.with_writer(|| Buffer).finish().with(ours_only));
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(FLUSH_EVERY);
            flush();
        }
    });
}

pub fn flush() {
    let mut stderr = std::io::stderr().lock();
    let lines = std::mem::take(&mut *PENDING.lock().unwrap_or_else(PoisonError::into_inner));
    _ = stderr.write_all(&lines);
}
