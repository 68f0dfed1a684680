//! Helpers for the words that people read.

use std::borrow::Cow;
use std::time::Duration;

/// The text with control and direction-changing characters spelled out, safe for a terminal, a log or a header.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if plain_ascii || !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// ` Did you mean "…"?`, or "" where nothing is close.
pub fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let word = word.to_ascii_lowercase();
    let closeness = |candidate: &str| {
        let candidate = candidate.to_ascii_lowercase();
        let bonus = if word.len() > 3 && candidate.contains(&word) { 0.5 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&word, &candidate) + bonus
    };
    let best = candidates.map(|candidate| (closeness(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(score, _)| *score >= 0.55).map(|(_, best)| format!(" Did you mean {best:?}?")).unwrap_or_default()
}

/// Breaks lines between words only, so that names and paths stay whole.
pub fn wrap(text: &str, width: usize) -> String {
    let layout = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, layout)
}

/// The innermost error's message, for a library whose outer ones say only that something failed.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// `90`, `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok())
}

/// `shop/web`, or `web` where there is no namespace.
pub fn qualified(namespace: &str, name: &str) -> String {
    [namespace, if namespace.is_empty() { "" } else { "/" }, name].concat()
}

/// `1 object`, `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As `str::lines`, which is several times as slow on the short lines of a manifest.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).filter_map(move |end| {
        let line = text.get(std::mem::replace(&mut start, end + 1)..end)?;
        (end < text.len() || !line.is_empty()).then(|| line.strip_suffix('\r').unwrap_or(line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[31m\n\u{202e}é"), "a\\u{1b}[31m\\n\\u{202e}é");
    }
}
