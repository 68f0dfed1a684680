//! Loads groups' WebAssembly. Each module is downloaded once and compiled once, however many members use it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use kubewarden::{Group, Host, Member, MemberLimits, ModuleError, ModuleLocation, WasmMember, WasmModule};
use parking_lot::Mutex;
use registry::sha256;
use wasm::{CompiledModule, MemoryLimits, Runtime, WasmError};

use crate::download::{self, ModuleLayer};
use crate::error::LoadError;
use crate::{NetworkHost, spawn_low_priority};

/// The lock is held while the module loads, so that others who want it wait. The reference is weak, so that the module
/// is freed with the last group that uses it.
type SharedModule = Arc<tokio::sync::Mutex<Weak<CompiledModule>>>;

pub struct Modules {
    memory_limits: MemoryLimits,
    /// Where a command keeps modules and their machine code between runs.
    cache_folder: Option<PathBuf>,
    runtime: OnceLock<Result<Arc<Runtime>, Arc<WasmError>>>,
    by_digest: Mutex<HashMap<String, SharedModule>>,
}

impl Modules {
    pub fn new(memory_limits: MemoryLimits, cache_folder: Option<PathBuf>) -> Self {
        Self { memory_limits, cache_folder, runtime: OnceLock::new(), by_digest: Mutex::default() }
    }

    /// Loads each WebAssembly member's module, and has it check the member's settings. A member for which that fails
    /// keeps the error, which [`Group::load_error`] returns, and fails whenever it is run.
    pub async fn load(&self, group: &mut Group, host: &Arc<NetworkHost>) {
        let is_tenant = group.tenant().is_some();
        for member in &mut group.members {
            let Some(wasm) = member.wasm() else { continue };
            let loaded = self.load_member(member, wasm, is_tenant, host).await;
            if let Some(wasm) = member.wasm_mut() {
                wasm.loaded = loaded;
            }
        }
    }

    async fn load_member(
        &self,
        member: &Member,
        wasm: &WasmMember,
        is_tenant: bool,
        host: &Arc<NetworkHost>,
    ) -> Result<Arc<dyn WasmModule>, ModuleError> {
        let module = self.load_module(&wasm.location, host, member.limits(is_tenant)).await.map_err(|error| {
            ModuleError::CannotLoad { location: wasm.location.to_string(), cause: error.to_string() }
        })?;
        // The member's time starts again, now that the download is over.
        check_settings(module.clone(), wasm.settings.clone(), host.clone(), member.limits(is_tenant)).await?;
        Ok(module)
    }

    async fn load_module(
        &self,
        location: &ModuleLocation,
        host: &Arc<NetworkHost>,
        limits: MemberLimits,
    ) -> Result<Arc<CompiledModule>, LoadError> {
        let max_bytes = self.memory_limits.max_module_bytes();
        let bytes = match location {
            ModuleLocation::File(path) => download::read_file(path, max_bytes)?,
            ModuleLocation::Https(url) => download::over_https(url, &host.registries, max_bytes).await?,
            ModuleLocation::Registry(reference) => {
                let layer = ModuleLayer::find(reference, &host.registries, max_bytes).await?;
                let folder = self.cache_subfolder("modules");
                return self.get_or_compile(layer.digest(), layer.fetch(folder.as_deref()), host.clone(), limits).await;
            }
        };
        self.get_or_compile(&sha256(&bytes), async { Ok(bytes) }, host.clone(), limits).await
    }

    /// `fetch` is awaited only if no module with this digest is loaded.
    async fn get_or_compile(
        &self,
        digest: &str,
        fetch: impl Future<Output = Result<Vec<u8>, LoadError>>,
        host: Arc<dyn Host>,
        limits: MemberLimits,
    ) -> Result<Arc<CompiledModule>, LoadError> {
        let used_bytes = self.used_code_bytes();
        let shared = self.shared_module(digest);
        let mut loaded = shared.lock().await;
        if let Some(module) = loaded.upgrade() {
            return Ok(module);
        }
        let mut max_bytes = self.memory_limits.max_code_bytes();
        if limits.is_tenant {
            // Namespaced groups must leave half for the cluster's own.
            max_bytes /= 2;
        }
        if used_bytes >= max_bytes {
            return Err(LoadError::NoRoom { used_bytes });
        }
        let runtime = self.runtime()?;
        let bytes = fetch.await?;
        let module = Arc::new(spawn_low_priority(move || CompiledModule::new(&runtime, &bytes, &host, limits)).await??);
        *loaded = Arc::downgrade(&module);
        Ok(module)
    }

    fn shared_module(&self, digest: &str) -> SharedModule {
        let mut by_digest = self.by_digest.lock();
        // This forgets the modules that no group uses and nobody is loading.
        by_digest.retain(|_, shared| Arc::strong_count(shared) > 1 || code_bytes(shared).is_some());
        by_digest.entry(digest.into()).or_default().clone()
    }

    fn used_code_bytes(&self) -> usize {
        self.by_digest.lock().values().filter_map(code_bytes).sum()
    }

    fn runtime(&self) -> Result<Arc<Runtime>, LoadError> {
        let start = || {
            let runtime = Runtime::new(self.memory_limits, self.cache_subfolder("code").as_deref());
            runtime.map(Arc::new).map_err(Arc::new)
        };
        self.runtime.get_or_init(start).clone().map_err(LoadError::Runtime)
    }

    fn cache_subfolder(&self, name: &str) -> Option<PathBuf> {
        self.cache_folder.as_ref().map(|folder| folder.join(name))
    }
}

/// Returns `None` for a module that is still loading, or that has been freed.
fn code_bytes(shared: &SharedModule) -> Option<usize> {
    let module = shared.try_lock().ok()?.upgrade()?;
    Some(module.code_bytes)
}

async fn check_settings(
    module: Arc<CompiledModule>,
    settings: String,
    host: Arc<dyn Host>,
    limits: MemberLimits,
) -> Result<(), ModuleError> {
    match spawn_low_priority(move || module.validate_settings(&settings, &host, limits)).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error @ WasmError::InvalidSettings(_))) => Err(ModuleError::SettingsRefused(error.to_string())),
        Ok(Err(error)) => Err(ModuleError::SettingsCheckFailed(error.root_cause())),
        Err(panic) => Err(ModuleError::SettingsCheckFailed(panic.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use admission::config::Configuration;
    use kubewarden::GroupKind;
    use serde_json::json;

    use super::*;
    use crate::HostMode;

    /// A WASI module that prints `answer`, whatever it is asked.
    fn answering(answer: &str) -> Vec<u8> {
        let length = answer.len();
        let text = format!(
            r#"(module
                (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
                (memory (export "memory") 1)
                (data (i32.const 16) {answer:?})
                (func (export "_start")
                    (i32.store (i32.const 0) (i32.const 16))
                    (i32.store (i32.const 4) (i32.const {length}))
                    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#
        );
        wat::parse_str(text).unwrap()
    }

    async fn load_group(module: &[u8]) -> Group {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, module).unwrap();
        let member = json!({"module": format!("file://{}", file.path().display()), "timeoutEvalSeconds": 30});
        let spec = Group::read_spec(&json!({"policies": {"it": member}, "expression": "it()", "message": "no"}));
        let mut group = Group::new("test", GroupKind::Cluster, spec.unwrap()).unwrap();
        let config = Configuration::new(Default::default(), &[]).unwrap();
        let host = Arc::new(NetworkHost::new(&config, None, HostMode::Batch));
        Modules::new(MemoryLimits { total_bytes: 512 << 20 }, None).load(&mut group, &host).await;
        group
    }

    #[tokio::test]
    async fn refused_settings_are_final() {
        let group = load_group(&answering(r#"{"valid": false, "message": "too few"}"#)).await;
        assert_eq!(group.load_error().unwrap().problem, "the module refuses its settings: too few");
        assert!(group.has_refused_settings());
    }

    #[tokio::test]
    async fn other_failures_are_worth_another_try() {
        let crashing = wat::parse_str(r#"(module (func (export "_start") unreachable))"#).unwrap();
        for (module, expected) in [
            (crashing, "the module refuses its settings: wasm trap"),
            (answering("?"), "the module refuses its settings: its answer cannot be read"),
            (b"<html>".to_vec(), "it is not a WebAssembly module"),
        ] {
            let group = load_group(&module).await;
            let problem = group.load_error().unwrap().problem;
            assert!(problem.contains(expected), "{problem}");
            assert!(!group.has_refused_settings(), "{problem}");
        }
    }

    #[tokio::test]
    async fn valid_settings_load() {
        assert_eq!(load_group(&answering(r#"{"valid": true}"#)).await.load_error(), None);
    }
}
