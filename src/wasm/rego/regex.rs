//! Rego's `regex.*` built-ins. A pattern that cannot run fails the member, since "undefined" would drop a denial.

use std::ops::Range;

use kubewarden::{LimitError, MemberLimits, Pattern, RegexCompileError};
use serde_json::Value;

use crate::json::items;
use crate::sandbox::MAX_OUTPUT_BYTES;

const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_MATCHES: usize = 100_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum RegexError {
    #[error(transparent)]
    Limit(#[from] LimitError),
    #[error("a regular expression is invalid: {0}")]
    InvalidPattern(RegexCompileError),
    #[error("a regular expression has more than {MAX_MATCHES} matches")]
    TooManyMatches,
    #[error("regex.replace would give more than {} MiB", MAX_OUTPUT_BYTES >> 20)]
    ReplacementTooLarge,
}

/// `None` is Rego's "undefined", the result for arguments of the wrong type.
pub(super) type RegexResult = Result<Option<Value>, RegexError>;

pub(super) fn split(arguments: &Value, limits: &MemberLimits) -> RegexResult {
    let Some([pattern, text]) = leading_strings(arguments) else { return Ok(None) };
    let mut parts = Vec::new();
    let mut start = 0;
    for found in find_all(pattern, text, limits)? {
        // As in Go, an empty match at either end splits nothing off.
        if found.end > 0 && found.start < text.len() {
            parts.push(&text[start..found.start]);
            start = found.end;
        }
    }
    parts.push(&text[start..]);
    Ok(Some(parts.into()))
}

pub(super) fn find_n(arguments: &Value, limits: &MemberLimits) -> RegexResult {
    let Some([pattern, text]) = leading_strings(arguments) else { return Ok(None) };
    let Some(count) = arguments[2].as_i64() else { return Ok(None) };
    // A negative count asks for every match.
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    Ok(Some(find_all(pattern, text, limits)?.into_iter().take(count).map(|found| &text[found]).collect()))
}

pub(super) fn replace(arguments: &Value, limits: &MemberLimits) -> RegexResult {
    let Some([text, pattern, replacement]) = leading_strings(arguments) else { return Ok(None) };
    let pattern = Pattern::with_captures(pattern, MAX_COMPILED_BYTES).map_err(RegexError::InvalidPattern)?;
    let references = replacement.matches('$').count();
    let mut result = String::new();
    let mut start = 0;
    pattern.for_each_match(text, limits, |captures| {
        let found = captures.get_match().map_or(start..start, |found| found.range());
        // Each reference, such as `$1`, expands to the whole match at most.
        if result.len() + replacement.len() + references * found.len() > MAX_OUTPUT_BYTES {
            return Err(RegexError::ReplacementTooLarge);
        }
        result.push_str(&text[start..found.start]);
        captures.interpolate_string_into(text, replacement, &mut result);
        start = found.end;
        Ok(())
    })?;
    Ok(Some((result + &text[start..]).into()))
}

/// A template is literal text with regular expressions between delimiters, such as `urn:{[a-z]+}`.
pub(super) fn template_match(arguments: &Value, limits: &MemberLimits) -> RegexResult {
    let Some([template, text, open, close]) = leading_strings(arguments) else { return Ok(None) };
    let mut pattern = String::from("^");
    let mut depth = 0_isize;
    for character in template.chars() {
        let was_inside = depth > 0;
        if open.chars().eq([character]) {
            depth += 1;
        }
        if close.chars().eq([character]) {
            depth -= 1;
        }
        if depth < 0 {
            return Ok(None);
        }
        let is_inside = depth > 0;
        match (was_inside, is_inside) {
            (false, false) => pattern.extend(character.escape_unicode()),
            (false, true) => pattern.push('('),
            (true, true) => pattern.push(character),
            (true, false) => pattern.push(')'),
        }
    }
    pattern.push('$');
    Ok(Some(compile(&pattern)?.is_match(text, limits)?.into()))
}

/// The first `N` arguments, if all of them are strings.
fn leading_strings<const N: usize>(arguments: &Value) -> Option<[&str; N]> {
    let strings: Vec<&str> = items(arguments).iter().take(N).filter_map(Value::as_str).collect();
    strings.try_into().ok()
}

fn compile(pattern: &str) -> Result<Pattern, RegexError> {
    Pattern::new(pattern, MAX_COMPILED_BYTES).map_err(RegexError::InvalidPattern)
}

fn find_all(pattern: &str, text: &str, limits: &MemberLimits) -> Result<Vec<Range<usize>>, RegexError> {
    let mut matches = Vec::new();
    compile(pattern)?.for_each_match(text, limits, |captures| {
        if let Some(found) = captures.get_match() {
            matches.push(found.range());
        }
        if matches.len() > MAX_MATCHES { Err(RegexError::TooManyMatches) } else { Ok(()) }
    })?;
    Ok(matches)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use serde_json::json;

    use super::*;

    #[test]
    fn answers_are_those_of_opa_and_limits_fail_the_member() {
        let limits =
            &MemberLimits { deadline: Instant::now() + Duration::from_secs(60), is_tenant: true, grants: [].into() };
        assert_eq!(split(&json!([",", ",a,b,"]), limits), Ok(Some(json!(["", "a", "b", ""]))));
        assert_eq!(split(&json!(["", "ab"]), limits), Ok(Some(json!(["a", "b"]))));
        assert_eq!(find_n(&json!([r"\pL+", "é 1 b c", 2]), limits), Ok(Some(json!(["é", "b"]))));
        assert_eq!(replace(&json!(["a1b2", r"(\d)", "<$1>"]), limits), Ok(Some(json!("a<1>b<2>"))));
        assert_eq!(template_match(&json!(["a.{[0-9]+}", "a.12", "{", "}"]), limits), Ok(Some(json!(true))));
        assert_eq!(template_match(&json!(["a.{[0-9]+}", "ax12", "{", "}"]), limits), Ok(Some(json!(false))));
        assert_eq!(split(&json!([1, "a"]), limits), Ok(None));
        assert!(split(&json!(["(", "a"]), limits).is_err());
        let error = replace(&json!(["a".repeat(10_000), "a+", "$0".repeat(10_000)]), limits).unwrap_err();
        assert_eq!(error.to_string(), "regex.replace would give more than 8 MiB");
    }
}
