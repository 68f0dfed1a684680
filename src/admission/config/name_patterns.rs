//! Sets of names and globs, for namespaces, users and groups.

use std::collections::HashSet;

use globset::{Glob, GlobSet};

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
    pub fn new<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<Self, String> {
        let (mut set, mut globs) = (Self::default(), GlobSet::builder());
        for pattern in patterns {
            match pattern.strip_suffix('*') {
                Some(prefix) if !is_glob(prefix) => set.prefixes.push(prefix.to_owned()),
                _ if is_glob(pattern) => _ = globs.add(Glob::new(pattern).map_err(|error| error.to_string())?),
                _ => _ = set.names.insert(pattern.to_owned()),
            }
        }
        Ok(Self { globs: globs.build().map_err(|error| error.to_string())?, ..set })
    }

    /// The patterns end up in the registration's selectors and expressions, so nothing but a name or a glob passes.
    pub fn of_namespaces<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<Self, String> {
        let patterns: Vec<&str> = patterns.into_iter().collect();
        let is_valid = |pattern: &str| {
            (1..=63).contains(&pattern.len())
                && pattern.trim_matches('-') == pattern
                && pattern.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?'))
        };
        match patterns.iter().find(|pattern| !is_valid(pattern)) {
            Some(invalid) => Err(format!(
                "{invalid:?} is not a namespace name: use lower-case letters, digits and -, with * or ? as wildcards"
            )),
            None => Self::new(patterns),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names.contains(name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || (!self.globs.is_empty() && self.globs.is_match(name))
    }
}
