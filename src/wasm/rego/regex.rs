//! Rego's `regex.*` built-ins. A pattern that cannot run fails the member, since "undefined" would drop a denial.

use std::ops::Range;

use kubewarden::{Caller, Pattern};
use serde_json::Value;

use crate::json::items;
use crate::sandbox::MAX_OUTPUT;

const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_MATCHES: usize = 100_000;

type Answer = Result<Option<Value>, String>;

pub fn split(arguments: &Value, caller: &Caller) -> Answer {
    let Some([pattern, text]) = strings(arguments) else { return Ok(None) };
    let (mut parts, mut start): (Vec<&str>, usize) = (Vec::new(), 0);
    // As in Go, an empty match at either end splits nothing off.
    for found in spans(pattern, text, caller)?.into_iter().filter(|it| it.end > 0 && it.start < text.len()) {
        parts.push(&text[std::mem::replace(&mut start, found.end)..found.start]);
    }
    Ok(Some(parts.into_iter().chain([&text[start..]]).collect()))
}

pub fn find_n(arguments: &Value, caller: &Caller) -> Answer {
    let Some(([pattern, text], most)) = strings(arguments).zip(arguments[2].as_i64()) else { return Ok(None) };
    let found = spans(pattern, text, caller)?.into_iter().take(most.try_into().unwrap_or(usize::MAX));
    Ok(Some(found.map(|span| &text[span]).collect()))
}

pub fn replace(arguments: &Value, caller: &Caller) -> Answer {
    let Some([text, pattern, replacement]) = strings(arguments) else { return Ok(None) };
    let (mut result, mut start, references) = (String::new(), 0, replacement.matches('$').count());
    compile(pattern, true)?.each_match(text, caller, |groups| {
        let found = groups.get_match().map_or(start..start, |found| found.range());
        if result.len() + replacement.len() + references * found.len() > MAX_OUTPUT {
            return Err(format!("regex.replace would give more than {} MiB", MAX_OUTPUT >> 20));
        }
        result.push_str(&text[std::mem::replace(&mut start, found.end)..found.start]);
        groups.interpolate_string_into(text, replacement, &mut result);
        Ok(())
    })?;
    Ok(Some((result + &text[start..]).into()))
}

pub fn template_match(arguments: &Value, caller: &Caller) -> Answer {
    let Some([template, text, open, close]) = strings(arguments) else { return Ok(None) };
    let (mut pattern, mut depth) = (String::from("^"), 0_isize);
    for character in template.split_inclusive(|_| true) {
        let was_outside = depth == 0;
        depth += isize::from(character == open) - isize::from(character == close);
        match (was_outside, depth == 0) {
            _ if depth < 0 => return Ok(None),
            (true, true) => pattern.extend(character.chars().flat_map(char::escape_unicode)),
            (true, false) => pattern.push('('),
            (false, true) => pattern.push(')'),
            (false, false) => pattern.push_str(character),
        }
    }
    Ok(Some(compile(&(pattern + "$"), false)?.is_match(text, caller)?.into()))
}

/// The first arguments, if all of them are strings.
fn strings<const N: usize>(arguments: &Value) -> Option<[&str; N]> {
    items(arguments).iter().take(N).filter_map(Value::as_str).collect::<Vec<&str>>().try_into().ok()
}

fn compile(pattern: &str, has_groups: bool) -> Result<Pattern, String> {
    Pattern::new(pattern, MAX_COMPILED_BYTES, has_groups).map_err(|it| format!("a regular expression is invalid: {it}"))
}

fn spans(pattern: &str, text: &str, caller: &Caller) -> Result<Vec<Range<usize>>, String> {
    let mut spans = Vec::new();
    compile(pattern, false)?.each_match(text, caller, |groups| {
        spans.extend(groups.get_match().map(|found| found.range()));
        if spans.len() > MAX_MATCHES {
            Err(format!("a regular expression has more than {MAX_MATCHES} matches"))
        } else {
            Ok(())
        }
    })?;
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use serde_json::json;

    use super::*;

    #[test]
    fn answers_are_those_of_opa_and_limits_fail_the_member() {
        let caller = &Caller { deadline: Instant::now() + Duration::from_secs(60), is_tenant: true, grants: [].into() };
        assert_eq!(split(&json!([",", ",a,b,"]), caller), Ok(Some(json!(["", "a", "b", ""]))));
        assert_eq!(split(&json!(["", "ab"]), caller), Ok(Some(json!(["a", "b"]))));
        assert_eq!(find_n(&json!([r"\pL+", "é 1 b c", 2]), caller), Ok(Some(json!(["é", "b"]))));
        assert_eq!(replace(&json!(["a1b2", r"(\d)", "<$1>"]), caller), Ok(Some(json!("a<1>b<2>"))));
        assert_eq!(template_match(&json!(["a.{[0-9]+}", "a.12", "{", "}"]), caller), Ok(Some(json!(true))));
        assert_eq!(template_match(&json!(["a.{[0-9]+}", "ax12", "{", "}"]), caller), Ok(Some(json!(false))));
        assert_eq!(split(&json!([1, "a"]), caller), Ok(None));
        assert!(split(&json!(["(", "a"]), caller).is_err());
        let error = replace(&json!(["a".repeat(10_000), "a+", "$0".repeat(10_000)]), caller).unwrap_err();
        assert_eq!(error, "regex.replace would give more than 8 MiB");
    }
}
