//! Shares look-ups between the members that want them at the same time, and remembers their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kubewarden::Caller;
use parking_lot::{Condvar, Mutex};

use super::{BACKGROUND, HostMode, REMEMBERED};

const MAX_REMEMBERED: usize = 128;
/// Soon enough for a registry that is back, and late enough to spare one that is not.
const FAILURE_REMEMBERED: Duration = Duration::from_secs(1);

struct Lookup<T> {
    answer: Mutex<Option<(Instant, Result<T, String>)>>,
    answered: Condvar,
}

impl<T> Lookup<T> {
    /// One that is still under way is as fresh as can be.
    fn is_within(&self, age: Duration) -> bool {
        self.answer.lock().as_ref().is_none_or(|(time, result)| {
            time.elapsed() < if result.is_ok() { age } else { age.min(FAILURE_REMEMBERED) }
        })
    }
}

pub struct Lookups<T> {
    by_key: Mutex<HashMap<String, Arc<Lookup<T>>>>,
    pace: HostMode,
}

pub struct Pending<T> {
    lookup: Arc<Lookup<T>>,
    deadline: Option<Instant>,
}

impl<T: Clone + Send + 'static> Lookups<T> {
    pub fn new(pace: HostMode) -> Self {
        Self { by_key: Mutex::default(), pace }
    }

    /// `work` goes on after its callers have given up, so that their next try finds the answer. It must end by itself.
    pub fn start(
        &self,
        key: &str,
        max_age: Duration,
        caller: &Caller,
        work: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<Pending<T>, String> {
        let deadline = (self.pace == HostMode::Server).then_some(caller.deadline);
        let mut by_key = self.by_key.lock();
        let is_usable = |it: &&Arc<Lookup<T>>| deadline.is_none() || (!max_age.is_zero() && it.is_within(max_age));
        if let Some(lookup) = by_key.get(key).filter(is_usable) {
            return Ok(Pending { lookup: lookup.clone(), deadline });
        } else if deadline.is_some() {
            caller.check_time()?;
        }
        let lookup = Arc::new(Lookup { answer: Mutex::new(None), answered: Condvar::new() });
        if deadline.is_some() {
            let kept_age = if by_key.len() < MAX_REMEMBERED { REMEMBERED } else { Duration::ZERO };
            by_key.retain(|_, lookup| lookup.is_within(kept_age));
        }
        by_key.extend((deadline.is_none() || !max_age.is_zero()).then(|| (key.into(), lookup.clone())));
        let (shared, task) = (lookup.clone(), BACKGROUND.spawn(work));
        BACKGROUND.spawn(async move {
            let result = task.await.unwrap_or_else(|error| Err(error.to_string()));
            *shared.answer.lock() = Some((Instant::now(), result));
            shared.answered.notify_all();
        });
        Ok(Pending { lookup, deadline })
    }
}

impl<T: Clone> Pending<T> {
    pub fn wait(self, asked: &str) -> Result<T, String> {
        let time_left =
            self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let mut answer = self.lookup.answer.lock();
        self.lookup.answered.wait_while_for(&mut answer, |answer| answer.is_none(), time_left);
        answer.as_ref().map_or_else(|| Err(format!("{asked} did not answer in time")), |(_, result)| result.clone())
    }
}
