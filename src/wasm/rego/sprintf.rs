//! Rego's `sprintf`, which is Go's. It never comes out undefined for a verb, since that would drop a violation.

use serde_json::Value;

const MAX_WIDTH: usize = 1024;

pub fn sprintf(terms: &[String]) -> Option<Value> {
    let [format, list] = terms else { return None };
    let format: String = serde_json::from_str(format).ok()?;
    let mut arguments = split(list.strip_prefix('[')?.strip_suffix(']')?);
    let (mut text, mut rest) = (String::new(), format.as_str());
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        let (flags, after) =
            after.split_at(after.find(|c: char| !"+-# .0123456789".contains(c)).unwrap_or(after.len()));
        let mut characters = after.chars();
        text += &match (characters.next(), flags) {
            (None, _) => "%!(NOVERB)".into(),
            (Some('%'), _) => "%".into(),
            (Some(verb), _) => {
                arguments.next().map_or_else(|| format!("%!{verb}(MISSING)"), |it| show(it, verb, flags))
            }
        };
        rest = characters.as_str();
    }
    Some((text + rest).into())
}

/// The terms of a list.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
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

fn show(term: &str, verb: char, flags: &str) -> String {
    let (width, precision) =
        flags.split_once('.').map_or((flags, None), |(width, digits)| (width, digits.parse().ok()));
    let plain = serde_json::from_str::<String>(term).unwrap_or_else(|_| term.into());
    let text = match (verb, term.parse::<i64>(), term.parse::<f64>()) {
        ('q', ..) => Value::from(plain).to_string(),
        ('f', _, Ok(number)) => format!("{number:.*}", precision.unwrap_or(6).min(MAX_WIDTH)),
        ('x', Ok(number), _) => format!("{number:x}"),
        ('X', Ok(number), _) => format!("{number:X}"),
        ('o', Ok(number), _) => format!("{number:o}"),
        ('b', Ok(number), _) => format!("{number:b}"),
        ('x', ..) => hex::encode(plain),
        _ => plain,
    };
    let columns = width.trim_start_matches(['+', '-', '#', ' ']).parse().unwrap_or(0).min(MAX_WIDTH);
    match width.chars().next() {
        Some('-') => format!("{text:<columns$}"),
        Some('0') => format!("{text:0>columns$}"),
        _ => format!("{text:>columns$}"),
    }
}
