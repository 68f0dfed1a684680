//! Which resource types a cluster serves, and what can be assumed of one without a cluster.

use super::{Address, ApiError, Cluster, ResourceType, Tolerate, items, text};

/// Kubernetes' own kinds that have no namespace, apart from those whose name starts with `Cluster`.
const CLUSTER_SCOPED: [&str; 27] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "CustomResourceDefinition",
    "DeploymentSafeguards",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttributesClass",
];

#[derive(Clone, Debug)]
pub struct Served {
    pub resource: ResourceType,
    pub is_namespaced: bool,
    pub can_be_listed: bool,
}

impl Served {
    /// `namespace` counts only for a type that has them.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        self.resource.at(if self.is_namespaced { namespace } else { "" }, name)
    }

    /// For a kind that neither a cluster nor a CRD describes.
    pub fn guess(api_version: &str, kind: &str) -> Self {
        let is_cluster_scoped = CLUSTER_SCOPED.contains(&kind) || (kind.starts_with("Cluster") && kind != "Cluster");
        let (api_version, plural) = (api_version.to_owned().into(), guess_plural(kind).into());
        let resource = ResourceType { api_version, kind: kind.to_owned().into(), plural };
        Self { resource, is_namespaced: !is_cluster_scoped, can_be_listed: true }
    }
}

pub fn guess_plural(kind: &str) -> String {
    let singular = kind.to_ascii_lowercase();
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None if singular == "endpoints" => singular,
        None if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
        None => singular + "s",
    }
}

impl Cluster {
    /// The resources of one API version, without subresources. Anyone may ask.
    pub async fn served(&self, api_version: &str) -> Result<Vec<Served>, ApiError> {
        let version = ResourceType { api_version: api_version.to_owned().into(), kind: "".into(), plural: "".into() };
        let listing = self.get_path(&version.at("", "").url()).await;
        let listing = listing.tolerate(&[ApiError::NOT_FOUND])?.unwrap_or_default();
        let served = |found: &serde_json::Value| Served {
            resource: ResourceType {
                api_version: api_version.to_owned().into(),
                kind: text(&found["kind"]).to_owned().into(),
                plural: text(&found["name"]).to_owned().into(),
            },
            is_namespaced: found["namespaced"] == true,
            can_be_listed: items(&found["verbs"]).iter().any(|verb| verb == "list"),
        };
        Ok(items(&listing["resources"]).iter().map(served).filter(|it| !it.resource.plural.contains('/')).collect())
    }

    pub async fn served_kind(&self, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        Ok(self.served(api_version).await?.into_iter().find(|served| served.resource.kind == kind))
    }

    /// The API version that the cluster prefers for a group. `None` where it has no such group.
    pub async fn preferred_version(&self, group: &str) -> Result<Option<String>, ApiError> {
        if group.is_empty() {
            return Ok(Some("v1".into()));
        }
        let path = format!("/apis/{}", super::resource::segment(group));
        let found = self.get_path(&path).await.tolerate(&[ApiError::NOT_FOUND])?;
        Ok(found.map(|found| text(&found["preferredVersion"]["groupVersion"]).into()))
    }
}
