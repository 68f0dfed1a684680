//! The configuration's enumerations.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum Level {
    #[value(alias = "Warning")]
    Warn,
    #[value(alias = "Enforcement")]
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum RuleLevel {
    Disabled,
    #[value(alias = "Warning")]
    Warn,
    #[value(alias = "Enforcement")]
    Enforce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum PssLevel {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

impl PssLevel {
    /// As a namespace label spells it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    pub fn from_label(label: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|level| level.label() == label)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum Mode {
    #[default]
    Standard,
    Automatic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum FailurePolicy {
    #[default]
    Ignore,
    Fail,
}

/// The Kubernetes release whose Pod Security Standards apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum PssVersion {
    Minor(u32),
    #[default]
    Latest,
}

impl PssVersion {
    pub fn is_at_least(self, minor: u32) -> bool {
        self >= Self::Minor(minor)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(r#"must be "latest" or "v1.x""#)]
pub struct InvalidVersion;

impl FromStr for PssVersion {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        let minor = text.strip_prefix("v1.").and_then(|minor| minor.parse().ok());
        let version = minor.map_or(Self::Latest, Self::Minor);
        // Printing it back refuses `v1.+3` and `v1.03`, as Kubernetes does.
        if version.to_string() == text { Ok(version) } else { Err(InvalidVersion) }
    }
}

impl fmt::Display for PssVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Minor(minor) => write!(formatter, "v1.{minor}"),
            Self::Latest => formatter.write_str("latest"),
        }
    }
}

impl TryFrom<String> for PssVersion {
    type Error = InvalidVersion;

    fn try_from(text: String) -> Result<Self, InvalidVersion> {
        text.parse()
    }
}

impl From<PssVersion> for String {
    fn from(version: PssVersion) -> Self {
        version.to_string()
    }
}
