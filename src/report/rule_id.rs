//! What a finding is attributed to: one of the rules, or a policy group.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::config::PssLevel;
use crate::engine::explanation;
use crate::model::rule::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A way onto the node, or an image from anywhere.
    High,
    /// Hardening, and the cluster's own rules.
    Medium,
    /// Reliability.
    Low,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["high", "medium", "low"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuleId {
    BuiltIn(Rule),
    /// `group/NAME`
    Group(Arc<str>),
}

impl RuleId {
    pub const GROUP_REMEDY: &str = "Change the object until the group's expression holds, or ask the group's owner.";

    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(rule) => rule.name(),
            Self::Group(name) => name,
        }
    }

    pub fn built_in(&self) -> Option<Rule> {
        if let Self::BuiltIn(rule) = self { Some(*rule) } else { None }
    }

    pub fn summary(&self) -> &'static str {
        self.built_in().map_or("A policy group's expression holds", |rule| explanation(rule).summary)
    }

    pub fn remedy(&self) -> &'static str {
        self.built_in().map_or(Self::GROUP_REMEDY, |rule| explanation(rule).remedy)
    }

    pub fn category(&self) -> &'static str {
        match self.built_in() {
            Some(rule) if rule.is_pod_security() => "Pod Security",
            Some(_) => "Deployment safeguards",
            None => "Policy groups",
        }
    }

    pub fn severity(&self) -> Severity {
        let Some(rule) = self.built_in() else { return Severity::Medium };
        let is_baseline = crate::pod_security::level_of(rule) == Some(PssLevel::Baseline);
        match rule {
            // At Restricted these two fail nearly every Pod that was not written for it.
            Rule::Capabilities | Rule::Seccomp => Severity::Medium,
            _ if is_baseline || rule == Rule::AllowedImages => Severity::High,
            _ if rule.is_security() => Severity::Medium,
            _ => Severity::Low,
        }
    }
}

impl From<Rule> for RuleId {
    fn from(rule: Rule) -> Self {
        Self::BuiltIn(rule)
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for RuleId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
