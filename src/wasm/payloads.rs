//! The JSON that waPC and WASI modules are given, and that they answer with.

use kubewarden::{MemberOutcome, Rejection};
use serde::Deserialize;
use serde_json::Value;

use crate::WasmError;

// `expecting` keeps the names of these types out of the messages that users see.

#[derive(Deserialize)]
#[serde(expecting = "struct Answer")]
struct ValidationResponse {
    accepted: bool,
    message: Option<String>,
    code: Option<u16>,
    mutated_object: Option<Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Answer")]
struct SettingsValidationResponse {
    valid: bool,
    message: Option<String>,
}

pub(crate) fn validation_request(request: &str, settings: &str) -> Vec<u8> {
    [r#"{"request":"#, request, r#","settings":"#, settings, "}"].concat().into_bytes()
}

pub(crate) fn read_validation(answer: &[u8]) -> Result<MemberOutcome, WasmError> {
    let response: ValidationResponse = serde_json::from_slice(answer).map_err(WasmError::UnreadableAnswer)?;
    if !response.accepted {
        let message = response.message.unwrap_or_default();
        return Ok(MemberOutcome::Rejected(Rejection { message, code: response.code, ..Rejection::default() }));
    }
    Ok(match response.mutated_object {
        Some(object) => MemberOutcome::Mutated(object.into()),
        None => MemberOutcome::Accepted,
    })
}

pub(crate) fn read_settings_validation(answer: &[u8]) -> Result<(), WasmError> {
    let response: SettingsValidationResponse = serde_json::from_slice(answer).map_err(WasmError::UnreadableAnswer)?;
    if response.valid {
        return Ok(());
    }
    Err(WasmError::InvalidSettings(response.message.unwrap_or_else(|| "it does not say why".into())))
}
