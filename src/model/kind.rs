//! The kinds that have typed views, and where each keeps its Pod template.

use serde::{Deserialize, Serialize};

use super::path::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
    CustomWorkload,
    /// Only Pod Security Admission looks at it.
    PodTemplate,
    Service,
    StorageClass,
    Node,
    LimitRange,
    ResourceQuota,
    Namespace,
    Other,
}

impl Kind {
    pub fn has_replicas(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet | Self::ReplicaSet | Self::ReplicationController)
    }

    pub fn makes_pods(self) -> bool {
        self.has_replicas() || matches!(self, Self::DaemonSet | Self::Job | Self::CronJob | Self::CustomWorkload)
    }

    /// Kinds whose containers cannot change once they are stored.
    pub fn is_immutable(self) -> bool {
        matches!(self, Self::Pod | Self::Job)
    }

    /// Kinds that a built-in controller makes from a parent.
    pub fn is_derived(self) -> bool {
        matches!(self, Self::Pod | Self::Job | Self::ReplicaSet)
    }

    pub const fn is_cluster_scoped(self) -> bool {
        matches!(self, Self::StorageClass | Self::Node | Self::Namespace)
    }

    /// A Pod, or a workload that makes Pods. A PodTemplate makes none.
    pub fn runs_pods(self) -> bool {
        self == Self::Pod || self.makes_pods()
    }
}

/// One of Kubernetes' own kinds, in version `v1` of its group.
#[derive(Debug, PartialEq)]
pub struct BuiltInKind {
    pub kind: Kind,
    pub group: &'static str,
    pub name: &'static str,
    pub resource: &'static str,
    pub short_name: &'static str,
    pub is_namespaced: bool,
    /// The keys down to the map that holds the Pod's `metadata` and `spec`.
    pub template: Option<&'static [&'static str]>,
}

const fn built_in(
    kind: Kind,
    [group, name, resource, short_name]: [&'static str; 4],
    template: Option<&'static [&'static str]>,
) -> BuiltInKind {
    BuiltInKind { kind, group, name, resource, short_name, is_namespaced: !kind.is_cluster_scoped(), template }
}

const TEMPLATE: Option<&[&str]> = Some(&["spec", "template"]);

/// Parents come before what they make, which a scan of a cluster relies on.
pub static BUILT_IN_KINDS: [BuiltInKind; 15] = [
    built_in(Kind::Deployment, ["apps", "Deployment", "deployments", "deploy"], TEMPLATE),
    built_in(Kind::StatefulSet, ["apps", "StatefulSet", "statefulsets", "sts"], TEMPLATE),
    built_in(Kind::DaemonSet, ["apps", "DaemonSet", "daemonsets", "ds"], TEMPLATE),
    built_in(Kind::CronJob, ["batch", "CronJob", "cronjobs", "cj"], Some(&["spec", "jobTemplate", "spec", "template"])),
    built_in(Kind::ReplicationController, ["", "ReplicationController", "replicationcontrollers", "rc"], TEMPLATE),
    built_in(Kind::ReplicaSet, ["apps", "ReplicaSet", "replicasets", "rs"], TEMPLATE),
    built_in(Kind::Job, ["batch", "Job", "jobs", "job"], TEMPLATE),
    built_in(Kind::Pod, ["", "Pod", "pods", "po"], Some(&[])),
    built_in(Kind::PodTemplate, ["", "PodTemplate", "podtemplates", "podtemplate"], Some(&["template"])),
    built_in(Kind::Service, ["", "Service", "services", "svc"], None),
    built_in(Kind::StorageClass, ["storage.k8s.io", "StorageClass", "storageclasses", "sc"], None),
    built_in(Kind::Node, ["", "Node", "nodes", "no"], None),
    built_in(Kind::LimitRange, ["", "LimitRange", "limitranges", "limits"], None),
    built_in(Kind::ResourceQuota, ["", "ResourceQuota", "resourcequotas", "quota"], None),
    built_in(Kind::Namespace, ["", "Namespace", "namespaces", "ns"], None),
];

/// A custom resource that holds a Pod template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomKind {
    pub group: String,
    /// Any one that the cluster serves. Without it, the registration names them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub kind: String,
    pub resource: String,
    /// Dotted, such as `spec.template`.
    pub template_path: String,
}

/// The core group is "".
pub fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

pub fn group_of(api_version: &str) -> &str {
    group_and_version(api_version).0
}

/// The kind, and the path of its Pod template if it has one. A Knative `Service` is no Service: the group counts.
pub fn classify<'a>(group: &str, name: &str, custom: &'a [CustomKind]) -> (Kind, Option<FieldPath<'a>>) {
    if let Some(known) = BUILT_IN_KINDS.iter().find(|known| known.name == name && known.group == group) {
        return (known.kind, known.template.map(FieldPath::of));
    }
    match custom.iter().find(|known| known.kind == name && known.group == group) {
        Some(known) => {
            (Kind::CustomWorkload, Some(known.template_path.split('.').fold(FieldPath::default(), FieldPath::key)))
        }
        None => (Kind::Other, None),
    }
}

/// The built-in kind that was meant by one which no API server serves: `extensions` `Deployment`, `pod`, `Deploymnet`.
pub fn intended_built_in(group: &str, name: &str) -> Option<&'static BuiltInKind> {
    // The group of a custom resource always has a dot.
    if group.contains('.') || name.len() > 32 {
        return None;
    }
    let is_close = |known: &&BuiltInKind| {
        let slips = if known.name.len() > 7 { 2 } else { 1 };
        known.name.len().abs_diff(name.len()) <= slips
            && strsim::osa_distance(&known.name.to_lowercase(), &name.to_lowercase()) <= slips
    };
    BUILT_IN_KINDS.iter().find(is_close)
}

impl BuiltInKind {
    /// A kind with no typed view, for a rule that reads it from the tree.
    pub const fn untyped(group: &'static str, name: &'static str, resource: &'static str, is_namespaced: bool) -> Self {
        Self { kind: Kind::Other, group, name, resource, short_name: resource, is_namespaced, template: None }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { "v1".into() } else { format!("{}/v1", self.group) }
    }
}
