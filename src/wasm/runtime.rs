//! The compiler, and the clock that lets a module be stopped. Neither exists until a group needs them.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::{Cache, CacheConfig, Config, Engine, Module};

use super::MemoryLimits;

/// How far a module can overrun its time.
const TICK: Duration = Duration::from_millis(20);

pub struct Runtime {
    pub(super) engine: Engine,
    pub(super) limits: MemoryLimits,
    is_parallel: bool,
    /// One at a time, for the memory that it takes.
    compiling: Mutex<()>,
}

impl Runtime {
    /// With a `cache`, this is a command that somebody waits for: it keeps machine code there, and uses every core.
    pub fn new(limits: MemoryLimits, cache: Option<&Path>) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_max_frames(None).parallel_compilation(cache.is_some());
        // A folder that cannot be written only costs time.
        config.cache(cache.and_then(|folder| Cache::new(CacheConfig::new().with_directory(folder).clone()).ok()));
        let engine = Engine::new(&config)?;
        let ticking = engine.weak();
        std::thread::spawn(move || {
            while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        });
        Ok(Self { engine, limits, is_parallel: cache.is_some(), compiling: Mutex::default() })
    }

    pub(super) fn compile(&self, bytes: &[u8]) -> anyhow::Result<Module> {
        let _alone = self.compiling.lock();
        let compile = || Ok(Module::from_binary(&self.engine, bytes)?);
        // The shared pool's threads may all be waiting for this module.
        if self.is_parallel { rayon::ThreadPoolBuilder::new().build()?.install(compile) } else { compile() }
    }
}
