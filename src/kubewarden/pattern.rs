//! Regular expressions from a group's author, read as Go reads them and bounded in time and memory.

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::captures::Captures;

use crate::{LimitError, MemberLimits};

/// The most states times bytes of text that a search may have. The slowest engine takes about a second for this.
const MAX_STEPS: usize = 100_000_000;
/// A search keeps a position for each capture group in each state, so many groups take much memory.
const MAX_GROUPS: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RegexCompileError {
    /// The syntax is wrong, or the compiled pattern is too large.
    #[error("{0}")]
    DoesNotCompile(String),
    #[error("it has more than {MAX_GROUPS} groups")]
    TooManyGroups,
}

pub struct Pattern {
    regex: Regex,
    states: usize,
}

impl Pattern {
    /// Compiles a pattern whose capture groups are not read. `max_bytes` bounds the compiled size.
    pub fn new(pattern: &str, max_bytes: usize) -> Result<Self, RegexCompileError> {
        Self::compile(pattern, max_bytes, WhichCaptures::Implicit)
    }

    pub fn with_captures(pattern: &str, max_bytes: usize) -> Result<Self, RegexCompileError> {
        Self::compile(pattern, max_bytes, WhichCaptures::All)
    }

    fn compile(pattern: &str, max_bytes: usize, captures: WhichCaptures) -> Result<Self, RegexCompileError> {
        let pattern = from_go_syntax(pattern);
        // `Regex` does not tell how many states it has, so the automaton is also built alone.
        let sizing = thompson::Config::new().which_captures(captures).nfa_size_limit(Some(max_bytes));
        let automaton = thompson::Compiler::new().configure(sizing).build(&pattern).map_err(does_not_compile)?;
        if automaton.group_info().all_group_len() > MAX_GROUPS {
            return Err(RegexCompileError::TooManyGroups);
        }
        let config = Regex::config()
            .which_captures(captures)
            .hybrid_cache_capacity(max_bytes / 4)
            .dfa(false)
            .onepass(false)
            .auto_prefilter(false);
        let regex = Regex::builder().configure(config).build(&pattern).map_err(does_not_compile)?;
        Ok(Self { regex, states: automaton.states().len() })
    }

    pub fn is_match(&self, text: &str, limits: &MemberLimits) -> Result<bool, LimitError> {
        self.check_cost(text, limits)?;
        Ok(self.regex.is_match(text))
    }

    pub fn for_each_match<E: From<LimitError>>(
        &self,
        text: &str,
        limits: &MemberLimits,
        mut visit: impl FnMut(&Captures) -> Result<(), E>,
    ) -> Result<(), E> {
        self.check_cost(text, limits)?;
        for captures in self.regex.captures_iter(text) {
            limits.check_time()?;
            visit(&captures)?;
        }
        Ok(())
    }

    /// The most work that searching this text can take.
    pub fn steps(&self, text: &str) -> usize {
        self.states.saturating_mul(text.len())
    }

    /// A search cannot be interrupted, so one that could take too long is not started.
    fn check_cost(&self, text: &str, limits: &MemberLimits) -> Result<(), LimitError> {
        if self.steps(text) > MAX_STEPS {
            return Err(LimitError::SearchTooCostly { text_bytes: text.len() });
        }
        limits.check_time()
    }
}

/// Rewrites the escapes that differ in Go, where classes such as `\d` and word boundaries cover only ASCII.
fn from_go_syntax(pattern: &str) -> String {
    let mut text = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        match characters.next() {
            Some('d') => text.push_str("[[:digit:]]"),
            Some('D') => text.push_str("[[:^digit:]]"),
            Some('w') => text.push_str("[[:word:]]"),
            Some('W') => text.push_str("[[:^word:]]"),
            Some('s') => text.push_str(r"[\t\n\f\r ]"),
            Some('S') => text.push_str(r"[^\t\n\f\r ]"),
            Some('b') => text.push_str(r"(?-u:\b)"),
            Some('B') => text.push_str(r"(?-u:\B)"),
            // In Go these are plain brackets, and in Rust `\<` and `\>` are word boundaries.
            Some(bracket @ ('<' | '>')) => text.push(bracket),
            Some(escaped) => text.extend(['\\', escaped]),
            None => text.push('\\'),
        }
    }
    text
}

/// Keeps the last line of the library's message. The lines before it draw the pattern.
fn does_not_compile(error: impl std::error::Error) -> RegexCompileError {
    let message = model::text::root_cause(&error);
    RegexCompileError::DoesNotCompile(message.lines().last().unwrap_or_default().trim_start_matches("error: ").into())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn matches(pattern: &str, text: &str) -> Result<bool, LimitError> {
        let limits =
            MemberLimits { deadline: Instant::now() + Duration::from_secs(60), is_tenant: false, grants: [].into() };
        Pattern::new(pattern, 1 << 20).unwrap().is_match(text, &limits)
    }

    #[test]
    fn classes_mean_what_they_mean_in_go() {
        for (pattern, text, expected) in [
            (r"^\d+$", "٣", false),
            (r"^[\w-.]+$", "a-b.c", true),
            (r"^\w+$", "é", false),
            (r"^\p{L}+$", "é", true),
            (r"^\\d\<$", r"\d<", true),
            (r"^[^\s]+\b", "ab cd", true),
        ] {
            assert_eq!(matches(pattern, text), Ok(expected), "{pattern}");
        }
        assert_eq!(Pattern::new("(", 1 << 20).err().unwrap().to_string(), "unclosed group");
    }

    #[test]
    fn a_costly_search_fails_and_does_not_run() {
        let error = matches("(?:[ab]{100}){100}c", &"a".repeat(200_000)).unwrap_err();
        assert_eq!(error.to_string(), "a regular expression is too complex for 200000 bytes of text");
        assert_eq!(matches(&"(a?)".repeat(5000), "aaa"), Ok(true));
    }
}
