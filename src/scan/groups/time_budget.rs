//! When to stop asking a group, so that one which hangs does not take its time limit for each of thousands of objects.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

/// For one tenant's group in one audit.
pub const TENANT_TIME: Duration = Duration::from_secs(20);
const MAX_SLOW_FAILURES: u32 = 3;
const SLOW: Duration = Duration::from_millis(900);

pub struct TimeBudget {
    budget: Option<Duration>,
    spent_micros: AtomicU64,
    slow_failures: AtomicU32,
}

impl TimeBudget {
    pub fn new(budget: Option<Duration>) -> Self {
        Self { budget, spent_micros: 0.into(), slow_failures: 0.into() }
    }

    pub fn spend(&self, time: Duration, has_failed: bool) {
        if self.budget.is_some() {
            self.spent_micros.fetch_add(time.as_micros() as u64, Ordering::Relaxed);
        }
        if has_failed && time > SLOW {
            self.slow_failures.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn is_exhausted(&self) -> bool {
        let spent = Duration::from_micros(self.spent_micros.load(Ordering::Relaxed));
        self.slow_failures.load(Ordering::Relaxed) >= MAX_SLOW_FAILURES || self.budget.is_some_and(|it| spent > it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_also_ends_a_group_that_is_slow_without_failing() {
        let (tenant, cluster) = (TimeBudget::new(Some(TENANT_TIME)), TimeBudget::new(None));
        for time_budget in [&tenant, &cluster] {
            (0..11).for_each(|_| time_budget.spend(Duration::from_millis(1900), false));
        }
        assert!(tenant.is_exhausted() && !cluster.is_exhausted());
        (0..3).for_each(|_| cluster.spend(Duration::from_secs(2), true));
        assert!(cluster.is_exhausted());
    }
}
