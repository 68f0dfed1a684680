//! A Namespace's Pod Security labels, as they are written.

use std::ops::{Index, IndexMut};

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
/// The API server gives every Namespace this label, with its name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// AKS puts this label on the namespaces of its add-ons.
pub const MANAGED_BY_AKS: (&str, &str) = ("kubernetes.azure.com/managedby", "aks");

/// What Pod Security Admission does about a violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecurityMode {
    Enforce,
    Audit,
    Warn,
}

impl SecurityMode {
    pub const ALL: [Self; 3] = [Self::Enforce, Self::Audit, Self::Warn];

    /// The label that holds this mode's level, without its prefix.
    pub fn level_key(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Audit => "audit",
            Self::Warn => "warn",
        }
    }

    pub fn version_key(self) -> &'static str {
        match self {
            Self::Enforce => "enforce-version",
            Self::Audit => "audit-version",
            Self::Warn => "warn-version",
        }
    }
}

/// One value for each mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerMode<T> {
    pub enforce: T,
    pub audit: T,
    pub warn: T,
}

impl<T> PerMode<T> {
    pub fn from_fn(mut value: impl FnMut(SecurityMode) -> T) -> Self {
        Self {
            enforce: value(SecurityMode::Enforce),
            audit: value(SecurityMode::Audit),
            warn: value(SecurityMode::Warn),
        }
    }
}

impl<T> Index<SecurityMode> for PerMode<T> {
    type Output = T;

    fn index(&self, mode: SecurityMode) -> &T {
        match mode {
            SecurityMode::Enforce => &self.enforce,
            SecurityMode::Audit => &self.audit,
            SecurityMode::Warn => &self.warn,
        }
    }
}

impl<T> IndexMut<SecurityMode> for PerMode<T> {
    fn index_mut(&mut self, mode: SecurityMode) -> &mut T {
        match mode {
            SecurityMode::Enforce => &mut self.enforce,
            SecurityMode::Audit => &mut self.audit,
            SecurityMode::Warn => &mut self.warn,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecurityLabels {
    pub level: PerMode<Option<String>>,
    pub version: PerMode<Option<String>>,
}

impl SecurityLabels {
    pub fn of<'l>(labels: impl IntoIterator<Item = (&'l str, &'l str)>) -> Self {
        let mut found = Self::default();
        for (name, value) in labels {
            if let Some(key) = name.strip_prefix(LABEL_PREFIX) {
                found.set(key, value);
            }
        }
        found
    }

    /// `key` is without the prefix.
    pub fn set(&mut self, key: &str, value: &str) {
        for mode in SecurityMode::ALL {
            if key == mode.level_key() {
                self.level[mode] = Some(value.into());
            } else if key == mode.version_key() {
                self.version[mode] = Some(value.into());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
