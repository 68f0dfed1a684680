//! Why a module cannot be loaded, or why a call to it failed. In every message, "it" is the module.

use kubewarden::HostError;

use crate::metadata::METADATA_SECTION;

/// Each message is complete, and repeats no `source`. Text that comes from a module is cut short.
#[derive(Debug, thiserror::Error)]
pub enum WasmError {
    #[error("it is not a WebAssembly module")]
    NotWasm,
    #[error("it is not a WebAssembly module: {0}")]
    Malformed(wasmparser::BinaryReaderError),
    #[error("its {METADATA_SECTION} is not JSON: {0}")]
    InvalidMetadata(serde_json::Error),
    #[error("its executionMode is {0:?}, and not kubewarden-wapc, wasi, opa or gatekeeper")]
    UnknownExecutionMode(String),
    #[error("it speaks the protocol {0:.20}, and not v1")]
    UnknownWapcVersion(String),
    #[error("it is no policy: it has no _start to run")]
    NoStartFunction,
    #[error("it was not built by `opa build -t wasm`, version 0.31 or later")]
    NotBuiltByOpa,
    #[error("it calls the Rego built-in {0}, which is not supported")]
    UnsupportedBuiltin(String),
    #[error("it has no entry point")]
    NoEntryPoint,

    /// The module's own verdict on its settings, as opposed to a failure to give one.
    #[error("{0:.1000}")]
    InvalidSettings(String),
    #[error("its {operation} failed: {message:.1000}")]
    OperationFailed { operation: &'static str, message: String },
    #[error("its answer cannot be read: {0}")]
    UnreadableAnswer(serde_json::Error),
    #[error("its result is not an AdmissionReview")]
    NotAnAdmissionReview,
    #[error("its result is not a set of violations")]
    NotViolations,
    #[error("it answered with a patch, and Rego modules cannot mutate")]
    RegoPatch,

    /// Wasmtime could not compile or link the module, the module trapped, or a host function stopped it.
    #[error("{0:#}")]
    Engine(wasmtime::Error),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

impl From<wasmtime::Error> for WasmError {
    fn from(error: wasmtime::Error) -> Self {
        Self::Engine(error)
    }
}

impl WasmError {
    /// The message for a call that failed, without the context that Wasmtime puts around a trap.
    pub fn root_cause(&self) -> String {
        match self {
            Self::Engine(error) => error.root_cause().to_string(),
            other => other.to_string(),
        }
    }
}
