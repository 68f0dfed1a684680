//! Runs Kubewarden's WebAssembly policies in a sandbox.
//!
//! [`CompiledModule`] is the way in. It picks one of Kubewarden's four execution modes: `kubewarden-wapc` (`wapc.rs`),
//! `wasi` (`wasi_cli.rs`), or `opa` and `gatekeeper` (`rego/`).

mod error;
mod guest_memory;
mod host_calls;
mod json;
mod memory_limits;
mod metadata;
mod module;
mod payloads;
mod rego;
mod runtime;
mod sandbox;
mod wapc;
mod wasi;
mod wasi_cli;

pub use error::WasmError;
pub use memory_limits::MemoryLimits;
pub use module::CompiledModule;
pub use runtime::Runtime;
