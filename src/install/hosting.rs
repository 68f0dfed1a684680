//! How the webhook is run: its image, replicas and network. The Deployment is the only record of these choices.

use admission::config::NAMESPACE;
use cluster::{Address, ApiError, Cluster, ObjectApi, WEBHOOK_NAME, types};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ResourceRequirements, Toleration};
use serde_json::{Value, json};

const VERSION_LABEL: &str = "app.kubernetes.io/version";
pub const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";
/// The manifest's port for the webhook, which control planes can reach because kubelets use it too.
const KUBELET_PORT: u16 = 10250;

pub fn deployment(cluster: &Cluster) -> ObjectApi<'_, Deployment> {
    ObjectApi::namespaced(cluster, NAMESPACE, WEBHOOK_NAME)
}

/// All the Pods in our namespace.
pub fn pods() -> Address {
    types::of::<Pod>().at(NAMESPACE, "")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hosting {
    pub image: String,
    /// The version of the program in the image, as far as that is known.
    pub version: String,
    /// It is set for an image that was built for one CPU architecture.
    pub architecture: Option<String>,
    pub replicas: u32,
    pub host_network: bool,
    /// The webhook's port, in place of the manifest's. Health checks and metrics then take the next one.
    pub port: Option<u16>,
    pub pull_secrets: Vec<String>,
    /// An administrator may have changed these two in the cluster. `None` keeps the manifest's.
    pub resources: Option<ResourceRequirements>,
    pub tolerations: Option<Vec<Toleration>>,
}

impl Default for Hosting {
    fn default() -> Self {
        Self {
            image: String::new(),
            version: model::VERSION.into(),
            architecture: None,
            replicas: 2,
            host_network: false,
            port: None,
            pull_secrets: Vec::new(),
            resources: None,
            tolerations: None,
        }
    }
}

impl Hosting {
    /// For a Pod that shares its address with a kubelet: on the host's network, and on EKS Fargate.
    pub const PORT_BESIDE_KUBELET: u16 = 9443;

    /// Returns `None` if the cluster has no Deployment of the webhook.
    pub async fn read(cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        Ok(deployment(cluster).get().await?.as_ref().map(Self::of))
    }

    pub(crate) fn of(deployment: &Deployment) -> Self {
        let mut labels = deployment.metadata.labels.clone().unwrap_or_default();
        let spec = deployment.spec.clone().unwrap_or_default();
        let pod = spec.template.spec.unwrap_or_default();
        let container = pod.containers.into_iter().next().unwrap_or_default();
        let port = container.ports.iter().flatten().next().map(|port| port.container_port as u16);
        Self {
            image: container.image.unwrap_or_default(),
            version: labels.remove(VERSION_LABEL).unwrap_or_default(),
            architecture: pod.node_selector.unwrap_or_default().remove(ARCHITECTURE_LABEL),
            replicas: spec.replicas.unwrap_or_default() as u32,
            host_network: pod.host_network == Some(true),
            port: port.filter(|port| *port != KUBELET_PORT),
            pull_secrets: pod.image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect(),
            resources: container.resources,
            tolerations: pod.tolerations,
        }
    }

    /// The prefix that the image was pushed under, if it is one that this plugin builds.
    pub fn registry(&self) -> Option<&str> {
        let (prefix, _) = self.image.split_once("/kubectl-safeguards@")?;
        // A released image has the same name, but is built for every architecture.
        self.architecture.is_some().then_some(prefix)
    }

    /// Edits the manifest as JSON, so that `render` prints its fields in the order of `manifests/webhook.yaml`.
    pub(crate) fn configure(&self, deployment: &mut Value) {
        deployment["metadata"]["labels"][VERSION_LABEL] = self.version.as_str().into();
        let spec = &mut deployment["spec"];
        spec["replicas"] = self.replicas.into();
        if self.host_network {
            // A node has room for one such Pod, so the old one may have to go first.
            spec["strategy"]["rollingUpdate"] = json!({"maxUnavailable": 1, "maxSurge": 0});
        }
        let pod = &mut spec["template"]["spec"];
        pod["containers"][0]["image"] = self.image.as_str().into();
        if let Some(resources) = &self.resources {
            pod["containers"][0]["resources"] = json!(resources);
        }
        if let Some(tolerations) = &self.tolerations {
            pod["tolerations"] = json!(tolerations);
        }
        if let Some(architecture) = &self.architecture {
            pod["nodeSelector"][ARCHITECTURE_LABEL] = architecture.as_str().into();
        }
        if !self.pull_secrets.is_empty() {
            pod["imagePullSecrets"] = self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        if self.host_network {
            pod["hostNetwork"] = true.into();
        }
        if let Some(port) = self.port.or(self.host_network.then_some(Self::PORT_BESIDE_KUBELET)) {
            let container = &mut pod["containers"][0];
            container["args"] =
                json!(["serve", format!("--listen=:{port}"), format!("--metrics-listen=:{}", port + 1)]);
            container["ports"][0]["containerPort"] = port.into();
            container["ports"][1]["containerPort"] = (port + 1).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation;

    #[test]
    fn hosting_is_read_back_from_the_deployment() {
        let hosting = Hosting {
            image: "reg.io/a:1".into(),
            architecture: Some("arm64".into()),
            replicas: 3,
            host_network: true,
            port: Some(9443),
            pull_secrets: vec!["pull".into()],
            resources: serde_json::from_value(json!({"limits": {"memory": "1Gi"}})).unwrap(),
            tolerations: serde_json::from_value(json!([{"operator": "Exists"}])).unwrap(),
            ..Hosting::default()
        };
        let deployment = serde_json::from_value(installation(&hosting).pop().unwrap().object).unwrap();
        assert_eq!(Hosting::of(&deployment), hosting);
    }
}
