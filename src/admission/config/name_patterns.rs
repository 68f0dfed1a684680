//! Sets of names and globs, for namespaces, users and groups.

use std::collections::HashSet;

use globset::{Glob, GlobSet};

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{0:?} is not a namespace name: use lower-case letters, digits and -, with * or ? as wildcards")]
    Namespace(String),
    #[error(
        "{0:?} is not an image pattern: write a prefix such as registry.example/team, or a glob such as \
         *.registry.example/*, with no scheme and no regular expression"
    )]
    Image(String),
    #[error("{pattern:?} is not a glob: {problem}")]
    ImageGlob { pattern: String, problem: globset::ErrorKind },
    #[error(transparent)]
    Glob(#[from] globset::Error),
}

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

#[derive(Debug, Default)]
pub struct NamePatterns {
    names: HashSet<String>,
    /// Globs whose only wildcard is a final `*`. Most are, and these need no compiling at start-up.
    prefixes: Vec<String>,
    globs: GlobSet,
}

impl NamePatterns {
    pub fn new<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<Self, PatternError> {
        let mut set = Self::default();
        let mut globs = GlobSet::builder();
        for pattern in patterns {
            match pattern.strip_suffix('*') {
                Some(prefix) if !is_glob(prefix) => set.prefixes.push(prefix.to_owned()),
                _ if is_glob(pattern) => _ = globs.add(Glob::new(pattern)?),
                _ => _ = set.names.insert(pattern.to_owned()),
            }
        }
        Ok(Self { globs: globs.build()?, ..set })
    }

    /// The patterns end up in the registration's selectors and expressions, so nothing but a name or a glob passes.
    pub fn of_namespaces<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<Self, PatternError> {
        let patterns: Vec<&str> = patterns.into_iter().collect();
        let is_valid = |pattern: &str| {
            (1..=63).contains(&pattern.len())
                && pattern.trim_matches('-') == pattern
                && pattern.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?'))
        };
        match patterns.iter().find(|pattern| !is_valid(pattern)) {
            Some(invalid) => Err(PatternError::Namespace(invalid.to_string())),
            None => Self::new(patterns),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names.contains(name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || (!self.globs.is_empty() && self.globs.is_match(name))
    }
}
