//! Reads and writes the fields that all objects have, in plain JSON.

use serde_json::{Value, json};

use super::MANAGED_BY;

/// A status condition. Its time of transition is kept from `previous` while its truth stays the same.
pub fn condition(name: &str, holds: bool, [reason, message]: [&str; 2], generation: i64, previous: &Value) -> Value {
    let status = if holds { "True" } else { "False" };
    let since = if previous["status"] == status { previous["lastTransitionTime"].clone() } else { now().into() };
    json!({
        "type": name, "status": status, "reason": reason, "message": message,
        "observedGeneration": generation, "lastTransitionTime": since,
    })
}

/// As the API server writes times.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][MANAGED_BY.0] == MANAGED_BY.1
}

/// The items of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
