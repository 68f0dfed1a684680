//! Keeps secrets out of messages that users' own code has worded. A report travels further than the object does.

use base64::prelude::{BASE64_STANDARD, Engine};
use model::object::Object;

const HIDDEN: &str = "[hidden]";
/// A shorter value is no secret, and hiding it would garble the words around it.
const MIN_HIDDEN: usize = 5;

/// Hides the object's environment values and, in a Secret, its data.
pub fn hide_private_values<'t>(texts: impl IntoIterator<Item = &'t mut String>, object: &Object) {
    let mut values = private_values(object);
    values.retain(|value| value.len() >= MIN_HIDDEN);
    // The longest goes first, since it may contain another.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    for text in texts {
        for value in &values {
            *text = text.replace(value, HIDDEN);
        }
    }
}

fn private_values(object: &Object) -> Vec<String> {
    let mut values = Vec::new();
    if object.kind_name == "Secret" {
        for entry in ["data", "stringData"].iter().flat_map(|key| object.node.get(key).entries()) {
            let value = entry.node.as_str().unwrap_or_default();
            values.extend(BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
            values.push(value.into());
        }
    }
    for container in object.pod().into_iter().flat_map(|pod| pod.containers()) {
        values.extend(container.node().get("env").items().iter().map(|variable| variable.str("value").to_owned()));
    }
    values
}
