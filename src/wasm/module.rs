//! A compiled module, and the choice of its execution mode.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kubewarden::{Host, MemberLimits, MemberOutcome, WasmModule};

use crate::rego::{Dialect, Rego};
use crate::sandbox::{Sandbox, Store};
use crate::wapc::Wapc;
use crate::wasi_cli::WasiCli;
use crate::{Runtime, WasmError, metadata};

/// How long a module may take to report its protocol version, or its built-ins and entry points.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct CompiledModule {
    runtime: Arc<Runtime>,
    mode: Box<dyn ExecutionMode>,
    /// The size of its machine code and data.
    pub code_bytes: usize,
}

/// One way to call a module. Requests and settings are JSON.
pub(crate) trait ExecutionMode: Send + Sync {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> Result<MemberOutcome, WasmError>;
    fn validate_settings(&self, store: &mut Store, settings: &str) -> Result<(), WasmError>;
}

impl CompiledModule {
    pub fn new(
        runtime: &Arc<Runtime>,
        bytes: &[u8],
        host: &Arc<dyn Host>,
        mut limits: MemberLimits,
    ) -> Result<Self, WasmError> {
        let declared_mode = metadata::execution_mode(bytes)?;
        let module = runtime.compile(bytes)?;
        // The member's own deadline may have passed while the module was compiled.
        limits.deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        let store = &mut Sandbox::new_store(runtime, host, limits);
        let exports = |name: &str| module.get_export(name).is_some();
        let mode: Box<dyn ExecutionMode> = match declared_mode.as_deref() {
            Some("kubewarden-wapc") => Box::new(Wapc::new(&module, store)?),
            Some("wasi") => Box::new(WasiCli::new(&module)?),
            Some("opa") => Box::new(Rego::new(&module, Some(Dialect::Opa), store)?),
            Some("gatekeeper") => Box::new(Rego::new(&module, Some(Dialect::Gatekeeper), store)?),
            Some(other) => return Err(WasmError::UnknownExecutionMode(other.into())),
            // A module without metadata is recognised by what it exports.
            None if exports("opa_eval") => Box::new(Rego::new(&module, None, store)?),
            None if exports("__guest_call") => Box::new(Wapc::new(&module, store)?),
            None => Box::new(WasiCli::new(&module)?),
        };
        let code = module.image_range();
        Ok(Self { runtime: runtime.clone(), mode, code_bytes: code.end.addr() - code.start.addr() })
    }

    pub fn validate_settings(
        &self,
        settings: &str,
        host: &Arc<dyn Host>,
        limits: MemberLimits,
    ) -> Result<(), WasmError> {
        self.mode.validate_settings(&mut Sandbox::new_store(&self.runtime, host, limits), settings)
    }
}

impl WasmModule for CompiledModule {
    fn validate(&self, request: &str, settings: &str, host: &Arc<dyn Host>, limits: MemberLimits) -> MemberOutcome {
        let mut store = Sandbox::new_store(&self.runtime, host, limits);
        let outcome = self.mode.validate(&mut store, request, settings);
        // Modules report a failed host call as a rejection, which `!member()` would turn into an acceptance.
        if let Some(error) = store.into_data().failed_host_call {
            return MemberOutcome::Failed(error.to_string());
        }
        outcome.unwrap_or_else(|error| MemberOutcome::Failed(error.root_cause()))
    }
}
