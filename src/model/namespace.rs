//! A Namespace's Pod Security labels, as they are written.

use super::view::StringMap;

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
/// A level and a version for each mode.
pub const KEYS: [&str; 6] = ["enforce", "enforce-version", "audit", "audit-version", "warn", "warn-version"];

/// In the order of `KEYS`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecurityLabels(pub [Option<String>; 6]);

impl SecurityLabels {
    pub const NONE: &Self = &Self([None, None, None, None, None, None]);

    pub fn of(labels: StringMap) -> Self {
        Self(KEYS.map(|key| {
            labels.iter().find(|(name, _)| name.strip_prefix(LABEL_PREFIX) == Some(key)).map(|(_, value)| value.into())
        }))
    }

    pub fn level(&self, mode: usize) -> Option<&str> {
        self.0[mode * 2].as_deref()
    }

    pub fn version(&self, mode: usize) -> Option<&str> {
        self.0[mode * 2 + 1].as_deref()
    }
}
