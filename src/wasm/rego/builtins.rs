//! The Rego built-ins that OPA leaves to the host and policies use. None of them does I/O.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubewarden::MemberLimits;
use model::yaml;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::regex::{self, RegexResult};
use super::sprintf::sprintf;
use crate::sandbox::log;

/// The characters that Go's `url.QueryEscape` escapes.
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Takes the array of its arguments. A result of `None` is Rego's "undefined".
type JsonFunction = fn(&Value) -> Option<Value>;

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    OnJson(JsonFunction),
    /// Takes its arguments in Rego's syntax, in which a set is not an array.
    OnTerms(fn(&[String]) -> Option<Value>),
    /// Takes JSON too, but can run long, so it keeps to the member's limits and can make it fail.
    Regex(fn(&Value, &MemberLimits) -> RegexResult),
}

pub(super) fn find(name: &str) -> Option<Builtin> {
    match name {
        "sprintf" => Some(Builtin::OnTerms(sprintf)),
        "regex.split" => Some(Builtin::Regex(regex::split)),
        "regex.replace" => Some(Builtin::Regex(regex::replace)),
        "regex.find_n" => Some(Builtin::Regex(regex::find_n)),
        "regex.template_match" => Some(Builtin::Regex(regex::template_match)),
        _ => find_json_function(name).map(Builtin::OnJson),
    }
}

fn find_json_function(name: &str) -> Option<JsonFunction> {
    Some(match name {
        "trace" | "internal.print" => print,
        "strings.any_prefix_match" => |args| any_pair(args, |text, prefix| text.starts_with(prefix)),
        "strings.any_suffix_match" => |args| any_pair(args, |text, suffix| text.ends_with(suffix)),
        "strings.count" => |args| Some(args[0].as_str()?.matches(args[1].as_str()?).count().into()),
        "base64url.encode_no_pad" => |args| Some(BASE64_URL_SAFE_NO_PAD.encode(args[0].as_str()?).into()),
        "hex.encode" => |args| Some(hex::encode(args[0].as_str()?).into()),
        "hex.decode" => hex_decode,
        "urlquery.encode" => |args| Some(encode_query(args[0].as_str()?).into()),
        "urlquery.decode" => urlquery_decode,
        "urlquery.encode_object" => urlquery_encode_object,
        "urlquery.decode_object" => urlquery_decode_object,
        "json.is_valid" => json_is_valid,
        "json.patch" => apply_json_patch,
        "yaml.marshal" => |args| Some(yaml::to_string(&args[0]).ok()?.into()),
        "yaml.unmarshal" => |args| read_yaml(&args[0]),
        "yaml.is_valid" => |args| Some(read_yaml(&args[0]).is_some().into()),
        "glob.quote_meta" => glob_quote_meta,
        "semver.is_valid" => |args| Some(version(&args[0]).is_some().into()),
        "semver.compare" => semver_compare,
        "time.now_ns" => |_| nanoseconds(jiff::Timestamp::now()),
        "time.parse_rfc3339_ns" => |args| nanoseconds(args[0].as_str()?.parse().ok()?),
        "time.date" => time_date,
        _ => return None,
    })
}

fn print(arguments: &Value) -> Option<Value> {
    log(arguments[0].to_string().as_bytes());
    Some(true.into())
}

fn hex_decode(arguments: &Value) -> Option<Value> {
    let bytes = hex::decode(arguments[0].as_str()?).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

fn json_is_valid(arguments: &Value) -> Option<Value> {
    let is_valid = arguments[0].as_str().is_some_and(|text| serde_json::from_str::<Value>(text).is_ok());
    Some(is_valid.into())
}

fn apply_json_patch(arguments: &Value) -> Option<Value> {
    let mut document = arguments[0].clone();
    let patch: json_patch::Patch = serde_json::from_value(arguments[1].clone()).ok()?;
    json_patch::patch(&mut document, &patch).ok()?;
    Some(document)
}

fn glob_quote_meta(arguments: &Value) -> Option<Value> {
    let mut quoted = String::new();
    for character in arguments[0].as_str()?.chars() {
        if r"*?\[]{}".contains(character) {
            quoted.push('\\');
        }
        quoted.push(character);
    }
    Some(quoted.into())
}

/// Gives -1, 0 or 1.
fn semver_compare(arguments: &Value) -> Option<Value> {
    let ordering = version(&arguments[0])?.cmp_precedence(&version(&arguments[1])?);
    Some((ordering as i8).into())
}

/// The argument is a time in nanoseconds, or an array of such a time and the name of a zone.
fn time_date(arguments: &Value) -> Option<Value> {
    let argument = &arguments[0];
    let time = argument.as_i64().or(argument[0].as_i64())?;
    let zone = argument[1].as_str().filter(|zone| !zone.is_empty()).unwrap_or("UTC");
    let date = jiff::Timestamp::from_nanosecond(time.into()).ok()?.in_tz(zone).ok()?;
    Some(json!([date.year(), date.month(), date.day()]))
}

/// A string, or the strings of an array or a set.
fn strings(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(text) => Some(vec![text]),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        _ => None,
    }
}

/// Whether `holds` is true of any string of the first argument with any string of the second.
fn any_pair(arguments: &Value, holds: fn(&str, &str) -> bool) -> Option<Value> {
    let texts = strings(&arguments[0])?;
    let parts = strings(&arguments[1])?;
    Some(texts.iter().any(|text| parts.iter().any(|part| holds(text, part))).into())
}

fn encode_query(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string().replace("%20", "+")
}

fn urlquery_decode(arguments: &Value) -> Option<Value> {
    let text = arguments[0].as_str()?.replace('+', " ");
    Some(percent_decode_str(&text).decode_utf8_lossy().into())
}

fn urlquery_encode_object(arguments: &Value) -> Option<Value> {
    let mut pairs: Vec<(&String, &str)> = Vec::new();
    for (key, values) in arguments[0].as_object()? {
        pairs.extend(strings(values)?.into_iter().map(|value| (key, value)));
    }
    pairs.sort_by_key(|(key, _)| *key);
    let pairs: Vec<String> =
        pairs.iter().map(|(key, value)| format!("{}={}", encode_query(key), encode_query(value))).collect();
    Some(pairs.join("&").into())
}

fn urlquery_decode_object(arguments: &Value) -> Option<Value> {
    let mut object = serde_json::Map::new();
    for (key, value) in form_urlencoded::parse(arguments[0].as_str()?.as_bytes()) {
        object.entry(key).or_insert(json!([])).as_array_mut()?.push(value.into());
    }
    Some(object.into())
}

fn read_yaml(text: &Value) -> Option<Value> {
    Some(yaml::parse(&bumpalo::Bump::new(), text.as_str()?, 0).ok()?.root.to_json())
}

fn version(text: &Value) -> Option<semver::Version> {
    text.as_str()?.parse().ok()
}

fn nanoseconds(time: jiff::Timestamp) -> Option<Value> {
    i64::try_from(time.as_nanosecond()).ok().map(Value::from)
}
