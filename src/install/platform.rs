//! What an installation must know about the platform: its namespaces, and whether its kubelets take the webhook's port.

use cluster::{ApiError, Cluster, IgnoreStatus, ListOptions, ResourceType};
use model::kind::Kind;

use crate::Hosting;

/// Cloud providers and network plugins run what a cluster needs in these.
const NAMES: [&str; 24] = [
    "aks-command",
    "aks-periscope",
    "aks-istio-system",
    "aks-istio-ingress",
    "aks-istio-egress",
    "aks-static-egress-gateway",
    "app-routing-system",
    "azure-arc",
    "azure-extensions-usage-system",
    "azuresecuritylinuxagent",
    "azappconfig-system",
    "azurelustre-system",
    "azureml",
    "acstor",
    "dapr-system",
    "dataprotection-microsoft",
    "fleet-system",
    "flux-system",
    "gadget",
    "gatekeeper-system",
    "sc-system",
    "calico-system",
    "kube-flannel",
    "local-path-storage",
];
const PREFIXES: [&str; 4] = ["tigera-", "gke-", "gmp-", "openshift-"];

/// Picks the platform's namespaces from those that exist. If a name that does not exist were excluded, whoever
/// created that namespace would escape every rule.
pub fn platform_namespaces(existing: &[String]) -> Vec<String> {
    let is_platform =
        |name: &&String| NAMES.contains(&name.as_str()) || PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    existing.iter().filter(is_platform).cloned().collect()
}

/// How the webhook runs on this cluster, where no flag says otherwise.
pub async fn default_hosting(cluster: &Cluster) -> Result<Hosting, ApiError> {
    let nodes = ResourceType::of(Kind::Node).at("", "");
    let on_fargate = ListOptions::by_labels("eks.amazonaws.com/compute-type=fargate");
    let found = cluster.list_metadata_as(&nodes, on_fargate, drop).await.ignore_status(&[ApiError::FORBIDDEN])?;
    let has_fargate = found.is_some_and(|nodes| !nodes.is_empty());
    Ok(Hosting { port: has_fargate.then_some(Hosting::PORT_BESIDE_KUBELET), ..Hosting::default() })
}
