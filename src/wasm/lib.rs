//! Runs WebAssembly members, in each of Kubewarden's four execution modes.

mod host_calls;
mod json;
mod limits;
mod payloads;
mod rego;
mod runtime;
mod sandbox;
mod wapc;
mod wasi;
mod wasi_cli;

use std::sync::Arc;

use anyhow::{Context as _, bail};
use kubewarden::{Caller, Host, MemberOutcome, Program};
pub use limits::MemoryLimits;
pub use payloads::InvalidSettings;
pub use runtime::Runtime;
use serde_json::Value;

use self::rego::{Dialect, Rego};
use self::sandbox::{Sandbox, Store};
use self::wapc::Wapc;
use self::wasi_cli::WasiCli;

const METADATA_SECTION: &str = "io.kubewarden.metadata";

pub struct Compiled {
    runtime: Arc<Runtime>,
    protocol: Box<dyn Protocol>,
    /// What its machine code and data take.
    pub bytes: usize,
}

/// How an execution mode is spoken to. Requests and settings are JSON.
trait Protocol: Send + Sync {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> anyhow::Result<MemberOutcome>;
    fn validate_settings(&self, store: &mut Store, settings: &str) -> anyhow::Result<()>;
}

impl Compiled {
    pub fn new(runtime: &Arc<Runtime>, bytes: &[u8], host: &Arc<dyn Host>, caller: Caller) -> anyhow::Result<Self> {
        let mode = execution_mode(bytes)?;
        let module = runtime.compile(bytes)?;
        // Compiling is not part of the member's time.
        let caller = Caller { deadline: std::time::Instant::now() + std::time::Duration::from_secs(10), ..caller };
        let store = &mut Sandbox::open(runtime, host, caller);
        let exports = |name: &str| module.get_export(name).is_some();
        let protocol: Box<dyn Protocol> = match mode.as_deref() {
            Some("opa") => Box::new(Rego::new(&module, Some(Dialect::Opa), store)?),
            Some("gatekeeper") => Box::new(Rego::new(&module, Some(Dialect::Gatekeeper), store)?),
            Some("wasi") => Box::new(WasiCli::new(&module)?),
            None if exports("opa_eval") => Box::new(Rego::new(&module, None, store)?),
            None if !exports("__guest_call") => Box::new(WasiCli::new(&module)?),
            Some("kubewarden-wapc") | None => Box::new(Wapc::new(&module, store)?),
            Some(other) => bail!("its executionMode is {other:?}, and not kubewarden-wapc, wasi, opa or gatekeeper"),
        };
        let image = module.image_range();
        Ok(Self { runtime: runtime.clone(), protocol, bytes: image.end.addr() - image.start.addr() })
    }

    pub fn validate_settings(&self, settings: &str, host: &Arc<dyn Host>, caller: Caller) -> anyhow::Result<()> {
        self.protocol.validate_settings(&mut Sandbox::open(&self.runtime, host, caller), settings)
    }
}

impl Program for Compiled {
    fn validate(&self, request: &str, settings: &str, host: &Arc<dyn Host>, caller: Caller) -> MemberOutcome {
        let mut store = Sandbox::open(&self.runtime, host, caller);
        let outcome = self.protocol.validate(&mut store, request, settings);
        // A module words a question that got no answer as a rejection, which `!member()` would turn into a pass.
        match (store.into_data().unanswered, outcome) {
            (Some(reason), _) => MemberOutcome::Failed(reason),
            (None, Ok(outcome)) => outcome,
            (None, Err(error)) => MemberOutcome::Failed(error.root_cause().to_string()),
        }
    }
}

/// `None` for a module that does not say, whose exports then do.
fn execution_mode(bytes: &[u8]) -> anyhow::Result<Option<String>> {
    anyhow::ensure!(bytes.starts_with(b"\0asm"), "it is not a WebAssembly module");
    for payload in wasmparser::Parser::new(0).parse_all(bytes) {
        if let wasmparser::Payload::CustomSection(section) = payload.context("it is not a WebAssembly module")?
            && section.name() == METADATA_SECTION
        {
            let metadata: Value = serde_json::from_slice(section.data())
                .with_context(|| format!("its {METADATA_SECTION} is not JSON"))?;
            return Ok(metadata["executionMode"].as_str().map(String::from));
        }
    }
    Ok(None)
}
