//! Regular expressions from a group's author, read as Go reads them and bounded in time and memory.

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::captures::Captures;

use super::Caller;

/// States times bytes: about a second, where the engine has to take its slowest way.
const MAX_STEPS: usize = 100_000_000;
/// A search keeps a position for each group in each state.
const MAX_GROUPS: usize = 32;

pub struct Pattern {
    regex: Regex,
    states: usize,
}

impl Pattern {
    pub fn new(written: &str, max_bytes: usize, has_groups: bool) -> Result<Self, String> {
        let (text, groups) = (in_ascii(written), if has_groups { WhichCaptures::All } else { WhichCaptures::Implicit });
        let sizing = thompson::Config::new().which_captures(groups).nfa_size_limit(Some(max_bytes));
        let automaton = thompson::Compiler::new().configure(sizing).build(&text).map_err(reason)?;
        if automaton.group_info().all_group_len() > MAX_GROUPS {
            return Err(format!("it has more than {MAX_GROUPS} groups"));
        }
        let config =
            Regex::config().which_captures(groups).hybrid_cache_capacity(max_bytes / 4).dfa(false).onepass(false);
        let regex = Regex::builder().configure(config.auto_prefilter(false)).build(&text).map_err(reason)?;
        Ok(Self { regex, states: automaton.states().len() })
    }

    pub fn is_match(&self, text: &str, caller: &Caller) -> Result<bool, String> {
        self.afford(text, caller).map(|()| self.regex.is_match(text))
    }

    pub fn each_match(
        &self,
        text: &str,
        caller: &Caller,
        mut visit: impl FnMut(&Captures) -> Result<(), String>,
    ) -> Result<(), String> {
        self.afford(text, caller)?;
        self.regex.captures_iter(text).try_for_each(|found| caller.check_time().and_then(|()| visit(&found)))
    }

    /// A search cannot be interrupted.
    fn afford(&self, text: &str, caller: &Caller) -> Result<(), String> {
        match self.states.saturating_mul(text.len()) > MAX_STEPS {
            true => Err(format!("a regular expression is too complex for {} bytes of text", text.len())),
            false => caller.check_time(),
        }
    }
}

/// In Go, these classes and word boundaries are ASCII.
fn in_ascii(pattern: &str) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('d') => text.push_str("[[:digit:]]"),
            Some('D') => text.push_str("[[:^digit:]]"),
            Some('w') => text.push_str("[[:word:]]"),
            Some('W') => text.push_str("[[:^word:]]"),
            Some('s') => text.push_str(r"[\t\n\f\r ]"),
            Some('S') => text.push_str(r"[^\t\n\f\r ]"),
            Some('b') => text.push_str(r"(?-u:\b)"),
            Some('B') => text.push_str(r"(?-u:\B)"),
            // They would be word boundaries here.
            Some(bracket @ ('<' | '>')) => text.push(bracket),
            escaped => text.extend([character].into_iter().chain(escaped)),
        }
    }
    text
}

fn reason(error: impl std::error::Error) -> String {
    let text = model::text::root_cause(&error);
    text.lines().last().unwrap_or_default().trim_start_matches("error: ").into()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn matches(pattern: &str, text: &str) -> Result<bool, String> {
        let caller = Caller { deadline: Instant::now() + Duration::from_secs(60), is_tenant: false, grants: [].into() };
        Pattern::new(pattern, 1 << 20, false)?.is_match(text, &caller)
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
        assert_eq!(matches("(", ""), Err("unclosed group".into()));
    }

    #[test]
    fn a_costly_search_fails_and_does_not_run() {
        let error = matches("(?:[ab]{100}){100}c", &"a".repeat(200_000)).unwrap_err();
        assert_eq!(error, "a regular expression is too complex for 200000 bytes of text");
        assert_eq!(matches(&"(a?)".repeat(5000), "aaa"), Ok(true));
    }
}
