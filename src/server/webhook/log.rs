//! JSON logs on stderr. Lines wait in a bounded buffer, so that a slow log collector never slows admission.

use std::io::Write;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::Level;

/// Long, because a write can hold the core for a millisecond, and fewer than 1% of reviews should meet one.
const GATHER: Duration = Duration::from_millis(100);
/// Under load this ends the gathering early, to keep the buffers small.
const BATCH: usize = 384 << 10;
/// Past this, lines are dropped.
const MAX_PENDING: usize = 4 << 20;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static HAS_LINES: Condvar = Condvar::new();

struct Buffer;

impl Write for Buffer {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut pending = PENDING.lock();
        if pending.is_empty() || (pending.len() < BATCH && pending.len() + line.len() >= BATCH) {
            HAS_LINES.notify_one();
        }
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
    let ours_only = tracing_subscriber::filter::Targets::new().with_target("kubectl_safeguards", level);
    let json = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_max_level(level);
    _ = tracing::subscriber::set_global_default(json.with_writer(|| Buffer).finish().with(ours_only));
    std::thread::spawn(|| {
        let mut spare = Vec::new();
        loop {
            let mut pending = PENDING.lock();
            HAS_LINES.wait_while(&mut pending, |lines| lines.is_empty());
            HAS_LINES.wait_while_for(&mut pending, |lines| lines.len() < BATCH, GATHER);
            drop(pending);
            flush_with(&mut spare);
        }
    });
}

pub fn flush() {
    flush_with(&mut Vec::new());
}

/// `spare` takes the buffer's place, so that neither has to grow again.
fn flush_with(spare: &mut Vec<u8>) {
    let mut stderr = std::io::stderr().lock();
    std::mem::swap(spare, &mut PENDING.lock());
    _ = stderr.write_all(spare);
    spare.clear();
}
