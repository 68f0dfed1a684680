//! Reads JSON that may not have the expected shape.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The items of an array. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Any other value gives "".
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// For `deserialize_with`, on a field that should not make its whole object unreadable.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(field: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).unwrap_or_default())
}
