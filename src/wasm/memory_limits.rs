//! Keeps modules within the process's memory, since running out of it would stop the safeguards too.

use std::sync::atomic::{AtomicUsize, Ordering};

use wasmtime::{ResourceLimiter, format_err};

/// Each instance gets this much whatever the others take. Most modules need no more.
const GUARANTEED_BYTES: usize = 4 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 18;

// What running instances hold beyond their guarantee. Namespaced groups have a pool of their own, so that they cannot
// starve the cluster's groups.
static CLUSTER_POOL_IN_USE: AtomicUsize = AtomicUsize::new(0);
static TENANT_POOL_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Every limit is a share of one figure, so that raising the Pod's memory limit raises them all.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    pub total_bytes: usize,
}

impl MemoryLimits {
    /// The largest module file. Compiling one takes about twenty times its size.
    pub fn max_module_bytes(self) -> usize {
        self.total_bytes / 32
    }

    /// The limit for the machine code of all loaded modules together.
    pub fn max_code_bytes(self) -> usize {
        self.total_bytes / 4
    }

    pub(crate) fn max_instance_bytes(self) -> usize {
        self.total_bytes / 8
    }

    fn pool_bytes(self, is_tenant: bool) -> usize {
        let sixteenths = if is_tenant { 3 } else { 7 };
        self.total_bytes / 16 * sixteenths
    }
}

/// Counts one instance's memory against the limits, and gives it back to the pool when it is dropped.
pub(crate) struct InstanceLimiter {
    limits: MemoryLimits,
    is_tenant: bool,
    bytes_from_pool: usize,
}

impl InstanceLimiter {
    pub(crate) fn new(limits: MemoryLimits, is_tenant: bool) -> Self {
        Self { limits, is_tenant, bytes_from_pool: 0 }
    }

    fn pool_in_use(&self) -> &AtomicUsize {
        if self.is_tenant { &TENANT_POOL_IN_USE } else { &CLUSTER_POOL_IN_USE }
    }
}

impl ResourceLimiter for InstanceLimiter {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let max_bytes = self.limits.max_instance_bytes();
        if desired > max_bytes {
            return Err(format_err!("it needs more than its {} MiB of memory", max_bytes >> 20));
        }
        let more = desired.saturating_sub(GUARANTEED_BYTES + self.bytes_from_pool);
        if more == 0 {
            return Ok(true);
        }
        self.bytes_from_pool += more;
        let in_use = self.pool_in_use().fetch_add(more, Ordering::Relaxed) + more;
        if in_use > self.limits.pool_bytes(self.is_tenant) {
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

impl Drop for InstanceLimiter {
    fn drop(&mut self) {
        self.pool_in_use().fetch_sub(self.bytes_from_pool, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenants_run_out_of_memory_without_starving_the_cluster_s_groups() {
        let grown = |is_tenant: bool, mebibytes: usize| {
            let mut limiter = InstanceLimiter::new(MemoryLimits { total_bytes: 512 << 20 }, is_tenant);
            limiter.memory_growing(0, mebibytes << 20, None).is_ok().then_some(limiter)
        };
        assert!(grown(false, 65).is_none());
        let first = grown(true, 64).unwrap();
        assert!(grown(true, 64).is_none());
        assert!(grown(true, 4).is_some() && grown(false, 64).is_some());
        drop(first);
        assert!(grown(true, 64).is_some());
    }
}
