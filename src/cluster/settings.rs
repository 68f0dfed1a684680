//! The configuration resource, as the cluster stores it.

use admission::config::{self, ConfigError, Configuration, Fields};
use serde_json::{Value, json};

use super::{Address, ApiError, AuditStatus, Cluster, GroupDefinitions, text, types};

/// Marks a `create` or a `delete` that has not finished, so that running either again takes over.
pub const OPERATION: &str = "kubectl-safeguards.dev/operation";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Operation {
    Creating,
    Deleting,
}

#[derive(Clone, Debug)]
pub struct Settings(pub Value);

impl Settings {
    pub fn address() -> Address {
        types::SETTINGS.at("", config::NAME)
    }

    pub fn status_address() -> Address {
        Address { subresource: "status", ..Self::address() }
    }

    pub fn manifest(fields: &Fields) -> Value {
        let metadata = json!({"name": config::NAME});
        json!({"apiVersion": config::API_VERSION, "kind": config::KIND, "metadata": metadata, "spec": fields})
    }

    pub async fn read(cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        match cluster.get(&Self::address()).await {
            // Permissions are checked first, so to most users a type that does not exist is forbidden.
            Err(error) if error.is(ApiError::FORBIDDEN) && cluster.served(config::API_VERSION).await?.is_empty() => {
                Ok(None)
            }
            found => Ok(found?.map(Self)),
        }
    }

    pub async fn require(cluster: &Cluster) -> anyhow::Result<Self> {
        let advice = "Run `kubectl safeguards create --level Warn` to install them";
        Self::read(cluster)
            .await?
            .ok_or_else(|| anyhow::anyhow!("safeguards are not installed in {}. {advice}", cluster.context))
    }

    pub fn generation(&self) -> i64 {
        self.0["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn operation(&self) -> Option<Operation> {
        serde_json::from_value(self.0["metadata"]["annotations"][OPERATION].clone()).ok()
    }

    pub fn fields(&self) -> Fields {
        self.0["spec"].as_object().cloned().unwrap_or_default()
    }

    pub fn is_suspended(&self) -> bool {
        self.0["spec"]["suspended"] == true || !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    /// The API server's own Pod Security Admission counts as on until the webhook has seen otherwise.
    pub fn is_built_in_admission_on(&self) -> bool {
        self.0["status"]["builtInPodSecurity"] != false
    }

    /// As the webhook last found them.
    pub fn group_definitions(&self) -> Option<GroupDefinitions> {
        serde_json::from_value(self.0["status"]["policyGroups"].clone()).ok()
    }

    pub fn audit(&self) -> Option<AuditStatus> {
        serde_json::from_value(self.0["status"]["audit"].clone()).ok()
    }

    pub fn admission_caveats(&self) -> Vec<String> {
        let settings = self.configuration_in_force().and_then(|config| config.spec.pod_security_admission);
        settings.map(|settings| settings.caveats(self.is_built_in_admission_on())).unwrap_or_default()
    }

    pub fn error(&self) -> Option<ConfigError> {
        safeguards::configuration(&self.fields()).err()
    }

    /// The spec or, while that is invalid, the last valid one.
    pub fn fields_in_force(&self) -> Option<Fields> {
        if self.error().is_none() { Some(self.fields()) } else { self.last_valid_fields() }
    }

    pub fn configuration_in_force(&self) -> Option<Configuration> {
        safeguards::configuration(&self.fields())
            .ok()
            .or_else(|| safeguards::configuration(&self.last_valid_fields()?).ok())
    }

    /// The two ways out of an outage work even from a spec that is invalid.
    fn last_valid_fields(&self) -> Option<Fields> {
        let mut fields = self.0["status"]["lastValidSpec"].as_object()?.clone();
        fields.insert("suspended".into(), self.is_suspended().into());
        if self.0["spec"]["level"] == "Warn" {
            fields.insert("level".into(), "Warn".into());
        }
        Some(fields)
    }

    /// Replaces the spec, unless somebody else has changed the resource since it was read.
    pub async fn write_spec(&self, cluster: &Cluster, fields: &Fields) -> Result<Self, ApiError> {
        let mut resource = self.0.clone();
        resource["spec"] = json!(fields);
        cluster.replace(&Self::address(), &resource).await.map(Self)
    }
}
