//! The DeploymentSafeguards custom resource, which holds the cluster's configuration.

use admission::config::{self, ConfigError, Configuration, Fields};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ObjectMeta, TypeMeta};
use kube::core::ClusterResourceScope;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::or_default;
use crate::{Address, ApiError, AuditStatus, Cluster, GroupDefinitions, ObjectApi, condition, types};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeploymentSafeguards {
    #[serde(flatten)]
    types: TypeMeta,
    pub metadata: ObjectMeta,
    /// It stays JSON, because an invalid spec must still be read, edited and written back.
    #[serde(default)]
    pub spec: Fields,
    #[serde(default, skip_serializing_if = "SafeguardsStatus::is_empty")]
    pub status: SafeguardsStatus,
}

/// `manifests/crd.yaml` describes these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SafeguardsStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub built_in_pod_security: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "or_default")]
    pub policy_groups: Option<GroupDefinitions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_valid_spec: Option<Fields>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    /// The fields that an update must write back as they are: the audit's summary, and any from a newer release.
    #[serde(flatten)]
    others: Fields,
}

impl SafeguardsStatus {
    /// The type of the one condition.
    pub const READY: &str = "Ready";
    /// Its reason until the webhook has registered itself for the first time.
    pub const STARTING: &str = "Starting";

    pub fn is_starting(&self) -> bool {
        let ready = condition::find(&self.conditions, Self::READY);
        self.observed_generation.is_none() || ready.is_some_and(|ready| ready.reason == Self::STARTING)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A `create` or a `delete` that has started and not finished. Running either command again takes over from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnfinishedCommand {
    Create,
    Delete,
}

impl UnfinishedCommand {
    pub const ANNOTATION: &str = "kubectl-safeguards.dev/operation";

    pub fn annotation_value(self) -> &'static str {
        match self {
            Self::Create => "Creating",
            Self::Delete => "Deleting",
        }
    }
}

impl DeploymentSafeguards {
    pub fn new(spec: Fields) -> Self {
        Self {
            types: TypeMeta::resource::<Self>(),
            metadata: ObjectMeta { name: Some(config::NAME.into()), ..ObjectMeta::default() },
            spec,
            status: SafeguardsStatus::default(),
        }
    }

    pub fn manifest(spec: &Fields) -> Value {
        json!(Self::new(spec.clone()))
    }

    pub fn address() -> Address {
        types::of::<Self>().at("", config::NAME)
    }

    pub fn api(cluster: &Cluster) -> ObjectApi<'_, Self> {
        ObjectApi::cluster_scoped(cluster, config::NAME)
    }

    pub async fn read(cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        let found = Self::api(cluster).get().await;
        // The API server checks permissions first, so most users are forbidden to read a type that does not exist.
        let is_forbidden = found.as_ref().is_err_and(|error| error.is(ApiError::FORBIDDEN));
        if is_forbidden && cluster.discover_version(config::API_VERSION).await?.is_empty() {
            return Ok(None);
        }
        found
    }

    /// Like `read`, but it is an error if the safeguards are not installed.
    pub async fn require(cluster: &Cluster) -> Result<Self, ApiError> {
        Self::read(cluster).await?.ok_or_else(|| ApiError::NotInstalled { context: cluster.context.clone() })
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn unfinished_command(&self) -> Option<UnfinishedCommand> {
        let value = self.metadata.annotations.as_ref()?.get(UnfinishedCommand::ANNOTATION)?;
        let commands = [UnfinishedCommand::Create, UnfinishedCommand::Delete];
        commands.into_iter().find(|command| command.annotation_value() == value)
    }

    pub fn fields(&self) -> Fields {
        self.spec.clone()
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.get("suspended") == Some(&Value::Bool(true)) || self.metadata.deletion_timestamp.is_some()
    }

    /// The API server's own Pod Security Admission counts as on until the webhook has found that it is off.
    pub fn is_built_in_admission_on(&self) -> bool {
        self.status.built_in_pod_security.unwrap_or(true)
    }

    /// Who owned the policy groups' CRDs when the webhook last looked.
    pub fn group_definitions(&self) -> Option<GroupDefinitions> {
        self.status.policy_groups
    }

    pub fn audit(&self) -> Option<AuditStatus> {
        AuditStatus::deserialize(self.status.others.get("audit")?).ok()
    }

    /// Warnings about the parts of `spec.podSecurityAdmission` that cannot have their full effect in this cluster.
    pub fn admission_caveats(&self) -> Vec<String> {
        let admission = self.configuration_in_force().and_then(|config| config.spec.pod_security_admission);
        admission.map(|admission| admission.caveats(self.is_built_in_admission_on())).unwrap_or_default()
    }

    /// Why the spec is invalid, if it is.
    pub fn error(&self) -> Option<ConfigError> {
        safeguards::configuration(&self.spec).err()
    }

    /// The spec or, while that is invalid, the last valid one.
    pub fn fields_in_force(&self) -> Option<Fields> {
        if self.error().is_none() { Some(self.fields()) } else { self.last_valid_fields() }
    }

    pub fn configuration_in_force(&self) -> Option<Configuration> {
        match safeguards::configuration(&self.spec) {
            Ok(config) => Some(config),
            Err(_) => safeguards::configuration(&self.last_valid_fields()?).ok(),
        }
    }

    /// Suspending and going back to Warn end an outage, so those two take effect even from an invalid spec.
    fn last_valid_fields(&self) -> Option<Fields> {
        let mut fields = self.status.last_valid_spec.clone()?;
        fields.insert("suspended".into(), self.is_suspended().into());
        if self.spec.get("level").is_some_and(|level| level == "Warn") {
            fields.insert("level".into(), "Warn".into());
        }
        Some(fields)
    }
}

impl k8s_openapi::Resource for DeploymentSafeguards {
    const API_VERSION: &str = config::API_VERSION;
    const GROUP: &str = config::GROUP;
    const KIND: &str = config::KIND;
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "deploymentsafeguards";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for DeploymentSafeguards {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_spec_and_newer_fields_survive_a_round_trip() {
        let mut stored = DeploymentSafeguards::manifest(json!({"level": 7, "future": [1]}).as_object().unwrap());
        stored["status"] =
            json!({"lastValidSpec": {"level": "Enforce"}, "audit": {"judged": 3, "future": 2}, "future": true});
        let safeguards = DeploymentSafeguards::deserialize(&stored).unwrap();
        assert!(safeguards.error().is_some() && safeguards.configuration_in_force().is_some());
        assert_eq!(safeguards.audit().unwrap().judged, 3);
        assert_eq!(json!(safeguards), stored);
    }
}
