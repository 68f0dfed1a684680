//! The namespaces in which cloud providers and network plugins run what a cluster needs.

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
