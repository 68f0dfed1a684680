//! The compiler, and the clock that lets a module be stopped. Neither exists until a group needs them.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::{Cache, CacheConfig, Config, Engine, Module};

use crate::{MemoryLimits, WasmError};

/// How often a running module checks its deadline, and so how far it can overrun it.
const TICK: Duration = Duration::from_millis(20);

pub struct Runtime {
    pub(crate) engine: Engine,
    pub(crate) memory_limits: MemoryLimits,
    is_parallel: bool,
    /// Compiling takes much memory, so modules compile one at a time.
    compiling: Mutex<()>,
}

impl Runtime {
    /// Commands give a `cache` folder for machine code, and then compile on every core because a person is waiting.
    /// The webhook gives none, and compiles on one thread.
    pub fn new(memory_limits: MemoryLimits, cache: Option<&Path>) -> Result<Self, WasmError> {
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_max_frames(None).parallel_compilation(cache.is_some());
        // The cache only saves time, so a folder that cannot be used is not an error.
        config.cache(cache.and_then(|folder| Cache::new(CacheConfig::new().with_directory(folder).clone()).ok()));
        if has_limit_on_address_space() {
            // By default each instance reserves 4 GiB of addresses, which spares its code the bounds checks.
            config.memory_reservation(memory_limits.max_instance_bytes() as u64).memory_reservation_for_growth(0);
        }
        let engine = Engine::new(&config)?;
        let weak_engine = engine.weak();
        std::thread::spawn(move || {
            while let Some(engine) = weak_engine.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(TICK);
            }
        });
        Ok(Self { engine, memory_limits, is_parallel: cache.is_some(), compiling: Mutex::default() })
    }

    pub(crate) fn compile(&self, bytes: &[u8]) -> Result<Module, WasmError> {
        let _guard = self.compiling.lock();
        let compile = || Ok(Module::from_binary(&self.engine, bytes)?);
        // This takes a pool of its own, because all of rayon's global threads may be waiting for this module.
        if self.is_parallel { rayon::ThreadPoolBuilder::new().build()?.install(compile) } else { compile() }
    }
}

/// As after `ulimit -v`.
fn has_limit_on_address_space() -> bool {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::As).current.is_some();
    #[cfg(not(unix))]
    false
}
