//! The Rego built-ins that OPA leaves to the host and policies use. None of them does I/O.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubewarden::Caller;
use model::yaml;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `None` is undefined.
#[derive(Clone, Copy)]
pub enum Builtin {
    /// Takes the array of its arguments.
    OnJson(fn(&Value) -> Option<Value>),
    /// Takes its arguments in Rego's syntax, in which a set is not an array.
    OnTerms(fn(&[String]) -> Option<Value>),
    /// Like `OnJson`, and can fail the member.
    Bounded(fn(&Value, &Caller) -> Result<Option<Value>, String>),
}

pub fn find(name: &str) -> Option<Builtin> {
    Some(Builtin::OnJson(match name {
        "sprintf" => return Some(Builtin::OnTerms(super::sprintf::sprintf)),
        "trace" | "internal.print" => |it| {
            crate::sandbox::log(it[0].to_string().as_bytes());
            Some(true.into())
        },
        "strings.any_prefix_match" => |it| any_pair(it, |text, prefix| text.starts_with(prefix)),
        "strings.any_suffix_match" => |it| any_pair(it, |text, suffix| text.ends_with(suffix)),
        "strings.count" => |it| Some(it[0].as_str()?.matches(it[1].as_str()?).count().into()),
        "base64url.encode_no_pad" => |it| Some(BASE64_URL_SAFE_NO_PAD.encode(it[0].as_str()?).into()),
        "hex.encode" => |it| Some(hex::encode(it[0].as_str()?).into()),
        "hex.decode" => |it| Some(String::from_utf8_lossy(&hex::decode(it[0].as_str()?).ok()?).into()),
        "urlquery.encode" => |it| Some(encode_query(it[0].as_str()?).into()),
        "urlquery.decode" => {
            |it| Some(percent_decode_str(&it[0].as_str()?.replace('+', " ")).decode_utf8_lossy().into())
        }
        "urlquery.encode_object" => encode_object,
        "urlquery.decode_object" => decode_object,
        "json.is_valid" => {
            |it| Some(it[0].as_str().is_some_and(|text| serde_json::from_str::<Value>(text).is_ok()).into())
        }
        "json.patch" => |it| {
            let mut document = it[0].clone();
            json_patch::patch(&mut document, &serde_json::from_value::<json_patch::Patch>(it[1].clone()).ok()?).ok()?;
            Some(document)
        },
        "yaml.marshal" => |it| Some(yaml::to_string(&it[0]).ok()?.into()),
        "yaml.unmarshal" => |it| read_yaml(&it[0]),
        "yaml.is_valid" => |it| Some(read_yaml(&it[0]).is_some().into()),
        "glob.quote_meta" => |it| {
            let quoted = |c: char| r"*?\[]{}".contains(c).then_some('\\').into_iter().chain([c]);
            Some(it[0].as_str()?.chars().flat_map(quoted).collect::<String>().into())
        },
        "regex.split" => return Some(Builtin::Bounded(super::regex::split)),
        "regex.replace" => return Some(Builtin::Bounded(super::regex::replace)),
        "regex.find_n" => return Some(Builtin::Bounded(super::regex::find_n)),
        "regex.template_match" => return Some(Builtin::Bounded(super::regex::template_match)),
        "semver.is_valid" => |it| Some(version(&it[0]).is_some().into()),
        "semver.compare" => |it| Some((version(&it[0])?.cmp_precedence(&version(&it[1])?) as i8).into()),
        "time.now_ns" => |_| nanoseconds(jiff::Timestamp::now()),
        "time.parse_rfc3339_ns" => |it| nanoseconds(it[0].as_str()?.parse().ok()?),
        "time.date" => |it| {
            let (time, zone) =
                (it[0].as_i64().or(it[0][0].as_i64())?, it[0][1].as_str().filter(|zone| !zone.is_empty()));
            let date = jiff::Timestamp::from_nanosecond(time.into()).ok()?.in_tz(zone.unwrap_or("UTC")).ok()?;
            Some(json!([date.year(), date.month(), date.day()]))
        },
        _ => return None,
    }))
}

/// A string, or the strings of an array or a set.
fn strings(value: &Value) -> Option<Vec<&str>> {
    value.as_str().map(|text| vec![text]).or_else(|| value.as_array()?.iter().map(Value::as_str).collect())
}

fn any_pair(arguments: &Value, holds: fn(&str, &str) -> bool) -> Option<Value> {
    let (texts, parts) = (strings(&arguments[0])?, strings(&arguments[1])?);
    Some(texts.iter().any(|text| parts.iter().any(|part| holds(text, part))).into())
}

fn encode_query(text: &str) -> String {
    utf8_percent_encode(text, IN_QUERY).to_string().replace("%20", "+")
}

fn encode_object(arguments: &Value) -> Option<Value> {
    let mut pairs: Vec<(&String, &str)> = Vec::new();
    for (key, values) in arguments[0].as_object()? {
        pairs.extend(strings(values)?.into_iter().map(|value| (key, value)));
    }
    pairs.sort_by_key(|(key, _)| *key);
    let pairs: Vec<String> =
        pairs.iter().map(|(key, value)| format!("{}={}", encode_query(key), encode_query(value))).collect();
    Some(pairs.join("&").into())
}

fn decode_object(arguments: &Value) -> Option<Value> {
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
