//! The `spec` of a policy group, as users write it.

use std::collections::BTreeMap;
use std::fmt;

use admission::config::{FailurePolicy, Fields};
use admission::matching::{MatchPolicy, ResourceRule};
use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GroupSpec {
    pub policies: BTreeMap<String, MemberSpec>,
    pub expression: String,
    pub message: Option<String>,
    pub rules: Vec<ResourceRule>,
    pub mode: GroupMode,
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: u64,
    pub match_policy: MatchPolicy,
    pub side_effects: SideEffects,
    pub object_selector: LabelSelector,
    pub namespace_selector: Option<LabelSelector>,
    pub match_conditions: Vec<MatchCondition>,
    pub background_audit: bool,
    /// This field and the next configure Kubewarden's own servers. They are accepted, and have no effect.
    pub policy_server: String,
    pub allow_inside_admission_controller_namespace: bool,
}

impl Default for GroupSpec {
    fn default() -> Self {
        Self {
            policies: BTreeMap::new(),
            expression: String::new(),
            message: None,
            rules: Vec::new(),
            mode: GroupMode::Protect,
            failure_policy: FailurePolicy::Fail,
            timeout_seconds: 10,
            match_policy: MatchPolicy::Equivalent,
            side_effects: SideEffects::None,
            object_selector: LabelSelector::default(),
            namespace_selector: None,
            match_conditions: Vec::new(),
            background_audit: true,
            policy_server: String::new(),
            allow_inside_admission_controller_namespace: false,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct MemberSpec {
    pub module: String,
    pub settings: Fields,
    pub timeout_eval_seconds: Option<u64>,
    pub context_aware_resources: Vec<KindRef>,
}

/// An entry of `contextAwareResources`: a kind that the member is granted to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindRef {
    pub api_version: String,
    pub kind: String,
}

impl KindRef {
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.api_version == api_version
    }
}

impl fmt::Display for KindRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.api_version, self.kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupMode {
    /// Denies a request for which the expression is false.
    Protect,
    /// Logs what it would deny, and allows it.
    Monitor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SideEffects {
    None,
    NoneOnDryRun,
}
