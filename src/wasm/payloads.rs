//! What waPC and WASI modules are given, and what they answer, in Kubewarden's words.

use kubewarden::{MemberOutcome, Rejection};
use serde::Deserialize;
use serde_json::Value;

/// A module's own answer, as opposed to its failing to give one.
#[derive(Debug)]
pub struct InvalidSettings(String);

impl std::fmt::Display for InvalidSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.1000}", self.0)
    }
}

pub fn validation_request(request: &str, settings: &str) -> Vec<u8> {
    [r#"{"request":"#, request, r#","settings":"#, settings, "}"].concat().into_bytes()
}

pub fn read_validation(answer: &[u8]) -> anyhow::Result<MemberOutcome> {
    #[derive(Deserialize)]
    struct Answer {
        accepted: bool,
        message: Option<String>,
        code: Option<u16>,
        mutated_object: Option<Value>,
    }
    Ok(match read_answer(answer)? {
        Answer { accepted: false, message, code, .. } => {
            MemberOutcome::Rejected(Rejection { message: message.unwrap_or_default(), code, ..Rejection::default() })
        }
        Answer { mutated_object: Some(object), .. } => MemberOutcome::Mutated(object.into()),
        _ => MemberOutcome::Accepted,
    })
}

pub fn read_settings_validation(answer: &[u8]) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Answer {
        valid: bool,
        message: Option<String>,
    }
    let Answer { valid, message } = read_answer(answer)?;
    anyhow::ensure!(valid, InvalidSettings(message.unwrap_or_else(|| "it does not say why".into())));
    Ok(())
}

fn read_answer<T: serde::de::DeserializeOwned>(answer: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(answer).map_err(|error| anyhow::anyhow!("its answer cannot be read: {error}"))
}
