//! The background audit's summary, as the status of the DeploymentSafeguards holds it.

use serde::{Deserialize, Serialize};

/// The lists hold only the worst rules, namespaces and objects, so that the status stays small.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AuditStatus {
    pub time: Option<jiff::Timestamp>,
    pub observed_generation: i64,
    /// Such as `82.5%`.
    pub compliance: String,
    pub judged: usize,
    pub compliant: usize,
    pub rules: Vec<FailedRule>,
    pub namespaces: Vec<FailingNamespace>,
    pub objects: Vec<FailingObject>,
    /// What could not be read, evaluated or written.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRule {
    pub rule: String,
    pub failing: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailingNamespace {
    pub namespace: String,
    pub failing: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailingObject {
    pub object: String,
    pub rules: Vec<String>,
}
