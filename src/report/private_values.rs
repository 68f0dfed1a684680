//! Keeps secrets out of messages that users' own code has worded. A report travels further than the object does.

use base64::prelude::{BASE64_STANDARD, Engine};
use model::object::Object;
use model::text::printable;

const HIDDEN: &str = "[hidden]";
/// A shorter value is no secret, and hiding it would garble the words around it.
const MIN_HIDDEN: usize = 5;

/// Hides the object's environment values and, in a Secret, its data.
pub fn hide_private_values<'t>(texts: impl IntoIterator<Item = &'t mut String>, object: &Object) {
    let mut values: Vec<String> = private_values(object).iter().flat_map(|value| spellings(value)).collect();
    values.retain(|value| value.len() >= MIN_HIDDEN);
    // The longest goes first, since it may contain another.
    values.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    values.dedup();
    for text in texts {
        for value in &values {
            *text = without(value, text);
        }
    }
}

/// A message has been escaped for the terminal, and its author may have quoted the value as JSON or trimmed it.
fn spellings(value: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(value).to_string();
    let in_json = quoted[1..quoted.len() - 1].to_owned();
    [value.into(), printable(value).into_owned(), printable(value.trim()).into_owned(), in_json]
}

/// Also hides the start of the value where a message was cut short: at the end, or before another member's message.
fn without(value: &str, mut text: &str) -> String {
    let start = &value[..value.ceil_char_boundary(MIN_HIDDEN)];
    let mut result = String::new();
    while let Some(index) = text.find(start) {
        let (before, found) = text.split_at(index);
        let equal_bytes = found.bytes().zip(value.bytes()).take_while(|(a, b)| a == b).count();
        let (quoted, after) = found.split_at(found.floor_char_boundary(equal_bytes));
        let is_hidden = quoted == value || after.is_empty() || after == ")" || after.starts_with("; ");
        let first_character = &found[..found.ceil_char_boundary(1)];
        result.extend([before, if is_hidden { HIDDEN } else { first_character }]);
        text = if is_hidden { after } else { &found[first_character.len()..] };
    }
    result + text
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

#[cfg(test)]
mod tests {
    use model::json::node_from_value;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_when_it_is_escaped_or_cut_short() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "line \"one\"\nline twö\n"}});
        let arena = bumpalo::Bump::new();
        let object = Object::read(node_from_value(&arena, &secret), &[]).unwrap();
        for (message, expected) in [
            ("a line \"one\"\nline twö\n b", "a [hidden] b"),
            (r#"a line "one"\nline twö\n b"#, "a [hidden] b"),
            (r#"a line \"one\"\nline twö\n b"#, "a [hidden] b"),
            (r#"no (it: a line "one"\nli)"#, "no (it: a [hidden])"),
            (r#"no (it: a line "on; other: b)"#, "no (it: a [hidden]; other: b)"),
            ("line 3 is wrong", "line 3 is wrong"),
        ] {
            let mut text = message.to_owned();
            hide_private_values([&mut text], &object);
            assert_eq!(text, expected);
        }
    }
}
