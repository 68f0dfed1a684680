//! Reads the metadata that `kwctl annotate` stores in a module.

use serde_json::Value;
use wasmparser::{Parser, Payload};

use crate::WasmError;

pub(crate) const METADATA_SECTION: &str = "io.kubewarden.metadata";

/// Returns `None` for a module that does not declare an `executionMode`.
pub(crate) fn execution_mode(bytes: &[u8]) -> Result<Option<String>, WasmError> {
    if !bytes.starts_with(b"\0asm") {
        return Err(WasmError::NotWasm);
    }
    for payload in Parser::new(0).parse_all(bytes) {
        if let Payload::CustomSection(section) = payload.map_err(WasmError::Malformed)?
            && section.name() == METADATA_SECTION
        {
            let metadata: Value = serde_json::from_slice(section.data()).map_err(WasmError::InvalidMetadata)?;
            return Ok(metadata["executionMode"].as_str().map(String::from));
        }
    }
    Ok(None)
}
