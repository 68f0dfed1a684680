//! What a YAML scalar means to kubectl, whose parser follows YAML 1.1: `yes` is true and `0644` is octal.

use base64::Engine;
use bumpalo::Bump;

use crate::node::Value;

#[derive(Debug, thiserror::Error)]
pub enum ScalarError {
    #[error("{0} has no JSON form, so kubectl refuses it: put it in quotes")]
    NotFinite(Box<str>),
    #[error("this !!binary value is not base64")]
    NotBase64,
    #[error("this value is not a !!{0}")]
    WrongTag(Box<str>),
}

/// The value of an unquoted, untagged scalar.
pub fn resolve(text: &str) -> Result<Value<'_>, ScalarError> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        _ if !matches!(text.as_bytes()[0], b'0'..=b'9' | b'+' | b'-' | b'.') => Value::Text(text),
        ".nan" | ".NaN" | ".NAN" => return Err(ScalarError::NotFinite(text.into())),
        _ if matches!(without_sign(text), ".inf" | ".Inf" | ".INF") => return Err(ScalarError::NotFinite(text.into())),
        _ if text.contains('_') && !text.starts_with('.') => {
            number(&text.replace('_', "")).unwrap_or(Value::Text(text))
        }
        _ => number(text).unwrap_or(Value::Text(text)),
    })
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value<'static>> {
    let unsigned = without_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Ok(magnitude) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
    {
        let signed = i128::from(magnitude) * if text.starts_with('-') { -1 } else { 1 };
        return Some(i64::try_from(signed).map_or(Value::Float(signed as f64), Value::Int));
    }
    // Rust would also read `-inf` and `+nan`, which are text here.
    let is_decimal = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    text.parse::<f64>().ok().filter(|number| is_decimal && number.is_finite()).map(Value::number)
}

/// The value of a scalar with a tag such as `!!bool`. Any tag that kubectl does not know leaves text.
pub fn resolve_tagged<'a>(arena: &'a Bump, tag: &str, text: &'a str) -> Result<Value<'a>, ScalarError> {
    match (tag, resolve(text)) {
        ("binary", _) => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            let bytes = bytes.map_err(|_| ScalarError::NotBase64)?;
            Ok(Value::Text(arena.alloc_str(&String::from_utf8_lossy(&bytes))))
        }
        ("null", Ok(value @ Value::Null))
        | ("bool", Ok(value @ Value::Bool(_)))
        | ("int" | "float", Ok(value @ Value::Int(_)))
        | ("float", Ok(value @ Value::Float(_))) => Ok(value),
        ("null" | "bool" | "int" | "float", _) => Err(ScalarError::WrongTag(tag.into())),
        _ => Ok(Value::Text(text)),
    }
}

/// JSON has only text keys, so kubectl turns `on:` into `"true"` and `0x10:` into `"16"`.
pub fn as_key<'a>(arena: &'a Bump, value: Value<'a>) -> Option<&'a str> {
    match value {
        Value::Text(text) => Some(text),
        Value::Bool(value) => Some(if value { "true" } else { "false" }),
        Value::Int(number) => Some(arena.alloc_str(&number.to_string())),
        Value::Float(number) => Some(arena.alloc_str(&(number as f32).to_string())),
        _ => None,
    }
}
