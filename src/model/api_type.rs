//! A kind's resource name and scope, and what can be assumed about them without a cluster.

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
pub struct ApiType {
    /// The plural, as in a URL.
    pub resource: String,
    pub is_namespaced: bool,
}

impl ApiType {
    /// For a kind that neither a cluster nor a CRD describes.
    pub fn guess(kind: &str) -> Self {
        let is_cluster_scoped = CLUSTER_SCOPED.contains(&kind) || (kind.starts_with("Cluster") && kind != "Cluster");
        Self { resource: guess_plural(kind), is_namespaced: !is_cluster_scoped }
    }
}

fn guess_plural(kind: &str) -> String {
    let singular = kind.to_ascii_lowercase();
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None if singular == "endpoints" => singular,
        None if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
        None => singular + "s",
    }
}
