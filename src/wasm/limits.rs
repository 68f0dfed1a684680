//! Keeps modules within the process's memory, since running out of it would stop the safeguards too.

use std::sync::atomic::{AtomicUsize, Ordering};

use wasmtime::{ResourceLimiter, format_err};

/// Each instance gets this much whatever the others take. Most modules need no more.
const GUARANTEED: usize = 4 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 18;

/// By the cluster's own groups, and by tenants', who must not be able to starve them.
static SHARED_IN_USE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// All are shares of one figure, so that raising the Pod's memory limit raises them all.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    pub total_bytes: usize,
}

impl MemoryLimits {
    /// Compiling takes about twenty times a module's size.
    pub fn module(self) -> usize {
        self.total_bytes / 32
    }

    /// For the machine code of all modules.
    pub fn code(self) -> usize {
        self.total_bytes / 4
    }

    pub fn instance(self) -> usize {
        self.total_bytes / 8
    }

    fn all_instances(self, is_tenant: bool) -> usize {
        self.total_bytes / 16 * if is_tenant { 3 } else { 7 }
    }
}

/// One instance's memory.
pub struct Allowance {
    limits: MemoryLimits,
    is_tenant: bool,
    borrowed: usize,
}

impl Allowance {
    pub fn new(limits: MemoryLimits, is_tenant: bool) -> Self {
        Self { limits, is_tenant, borrowed: 0 }
    }

    fn pool(&self) -> &AtomicUsize {
        &SHARED_IN_USE[usize::from(self.is_tenant)]
    }
}

impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > self.limits.instance() {
            return Err(format_err!("it needs more than its {} MiB of memory", self.limits.instance() >> 20));
        }
        let more = desired.saturating_sub(GUARANTEED + self.borrowed);
        self.borrowed += more;
        if more > 0 && self.pool().fetch_add(more, Ordering::Relaxed) + more > self.limits.all_instances(self.is_tenant)
        {
            return Err(format_err!("the modules that are running have used up their memory"));
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn memories(&self) -> usize {
        1
    }

    fn tables(&self) -> usize {
        4
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.pool().fetch_sub(self.borrowed, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenants_run_out_of_memory_without_starving_the_cluster_s_groups() {
        let grown = |is_tenant: bool, mebibytes: usize| {
            let mut allowance = Allowance::new(MemoryLimits { total_bytes: 512 << 20 }, is_tenant);
            allowance.memory_growing(0, mebibytes << 20, None).is_ok().then_some(allowance)
        };
        assert!(grown(false, 65).is_none());
        let first = grown(true, 64).unwrap();
        assert!(grown(true, 64).is_none());
        assert!(grown(true, 4).is_some() && grown(false, 64).is_some());
        drop(first);
        assert!(grown(true, 64).is_some());
    }
}
