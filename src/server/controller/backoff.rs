//! Slows a loop down while something else keeps undoing its writes.

use std::time::Duration;

const MIN_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WriteBackoff {
    writes_in_a_row: u32,
}

impl WriteBackoff {
    /// Call it after each pass. The pause doubles with every pass in a row that had to write.
    pub async fn pause(&mut self, has_written: bool) {
        self.writes_in_a_row = if has_written { self.writes_in_a_row + 1 } else { 0 };
        let pause = MIN_PAUSE * 2_u32.saturating_pow(self.writes_in_a_row);
        tokio::time::sleep(pause.min(MAX_PAUSE)).await;
    }
}
