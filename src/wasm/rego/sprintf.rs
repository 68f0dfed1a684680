//! Rego's `sprintf`, which is Go's. A verb that does not fit its argument still gives text, because an undefined
//! message would drop the violation that it belongs to.

use serde_json::Value;

const MAX_WIDTH: usize = 1024;
const DEFAULT_PRECISION: usize = 6;

/// The terms are the format and the list of arguments, both in Rego's syntax.
pub(super) fn sprintf(terms: &[String]) -> Option<Value> {
    let [format, list] = terms else { return None };
    let format: String = serde_json::from_str(format).ok()?;
    let mut arguments = split_terms(list.strip_prefix('[')?.strip_suffix(']')?);
    let mut text = String::new();
    let mut rest = format.as_str();
    while let Some((literal, directive)) = rest.split_once('%') {
        text.push_str(literal);
        let flags_end = directive.find(|c: char| !"+-# .0123456789".contains(c)).unwrap_or(directive.len());
        let (flags, after_flags) = directive.split_at(flags_end);
        let mut characters = after_flags.chars();
        match characters.next() {
            None => text.push_str("%!(NOVERB)"),
            Some('%') => text.push('%'),
            Some(verb) => match arguments.next() {
                Some(term) => text.push_str(&format_term(term, verb, flags)),
                None => text.push_str(&format!("%!{verb}(MISSING)")),
            },
        }
        rest = characters.as_str();
    }
    Some((text + rest).into())
}

/// Splits the inside of a list at the commas that are outside strings and nested collections.
fn split_terms(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut is_quoted = false;
    let mut is_escaped = false;
    let ends_term = move |character: char| {
        match character {
            '"' if !is_escaped => is_quoted = !is_quoted,
            '[' | '{' if !is_quoted => depth += 1,
            ']' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
        character == ',' && !is_quoted && depth == 0
    };
    list.split(ends_term).map(str::trim).filter(|term| !term.is_empty())
}

/// `flags` is what stands between the `%` and the verb, such as `-8.2`.
fn format_term(term: &str, verb: char, flags: &str) -> String {
    let (width, precision) = flags.split_once('.').unwrap_or((flags, ""));
    let precision = precision.parse().unwrap_or(DEFAULT_PRECISION).min(MAX_WIDTH);
    let unquoted = serde_json::from_str::<String>(term).unwrap_or_else(|_| term.into());
    let text = match (verb, term.parse::<i64>(), term.parse::<f64>()) {
        ('q', ..) => Value::from(unquoted).to_string(),
        ('f', _, Ok(float)) => format!("{float:.precision$}"),
        ('x', Ok(integer), _) => format!("{integer:x}"),
        ('X', Ok(integer), _) => format!("{integer:X}"),
        ('o', Ok(integer), _) => format!("{integer:o}"),
        ('b', Ok(integer), _) => format!("{integer:b}"),
        ('x', ..) => hex::encode(unquoted),
        _ => unquoted,
    };
    let columns = width.trim_start_matches(['+', '-', '#', ' ']).parse().unwrap_or(0).min(MAX_WIDTH);
    match width.chars().next() {
        Some('-') => format!("{text:<columns$}"),
        Some('0') => format!("{text:0>columns$}"),
        _ => format!("{text:>columns$}"),
    }
}
