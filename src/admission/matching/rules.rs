//! The `rules` of a webhook or a policy: which resources and operations it is for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<RuleOperation>,
    pub scope: Scope,
}

impl ResourceRule {
    pub fn has_wildcard(&self) -> bool {
        self.api_groups.iter().chain(&self.resources).any(|name| name.contains('*'))
    }

    pub fn covers_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|named| named == "*" || named == group)
    }

    /// The resource itself, and not one of its subresources.
    pub fn covers_resource(&self, resource: &str) -> bool {
        let covers = |named: &str| named == "*" || named == resource;
        self.resources.iter().any(|named| covers(named.strip_suffix("/*").unwrap_or(named)))
    }

    pub fn covers_operation(&self, operation: RuleOperation) -> bool {
        self.operations.iter().any(|named| *named == operation || *named == RuleOperation::All)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RuleOperation {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Cluster,
    Namespaced,
    #[default]
    #[serde(rename = "*")]
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MatchPolicy {
    Exact,
    Equivalent,
}
