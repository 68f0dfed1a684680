//! How much room WebAssembly modules get, and where commands keep them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use kubewarden_host::Modules;
use wasm::MemoryLimits;

/// The webhook's Pods set it to their memory limit.
const MEMORY_VARIABLE: &str = "SAFEGUARDS_MEMORY_MIB";
const DEFAULT_MIB: u32 = 2048;

pub fn limits() -> anyhow::Result<MemoryLimits> {
    let given = std::env::var(MEMORY_VARIABLE).ok().map(|text| text.parse::<u32>()).transpose();
    let mebibytes = given.with_context(|| format!("{MEMORY_VARIABLE} must be a number of mebibytes"))?;
    // A Pod with no limit is told of the whole node's memory.
    Ok(MemoryLimits { total_bytes: (mebibytes.unwrap_or(DEFAULT_MIB).min(8 * DEFAULT_MIB) as usize) << 20 })
}

pub fn for_command() -> anyhow::Result<Arc<Modules>> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = given.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(Modules::new(limits()?, cache.map(|cache| cache.join("kubectl-safeguards"))).into())
}
