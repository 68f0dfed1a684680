//! What a policy sometimes needs to know about a cluster, and is too rare or too large to keep in a cache.

use std::collections::{BTreeMap, BTreeSet};

use model::kind::Kind;
use model::meaning::canonical;
use model::node::{Node, Value};
use model::object::Object;
use serde_json::json;

/// Each has yes or no as its answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// May this user update the status or the finalizers of this kind? A kind's controller may, and its users may not.
    MayControl { username: String, groups: Vec<String>, api_version: String, kind: String, namespace: String },
    /// Is this custom kind installed?
    IsServed { api_version: &'static str, kind: &'static str },
    /// Does this workload still have a revision with this Pod template?
    HasRevision {
        kept_in: SearchedType,
        namespace: String,
        labels: BTreeMap<String, String>,
        uid: String,
        template: String,
    },
    /// Is there a running Pod, under another name, with these volumes and no container beside these?
    HasOriginal { namespace: String, name: String, containers: BTreeSet<String>, volumes: BTreeSet<String> },
    /// Do the Pods of any Deployment, StatefulSet or DaemonSet have these labels?
    SelectsWorkload { namespace: String, selector: BTreeMap<String, String> },
}

/// A type whose objects are searched for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SearchedType {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub resource: &'static str,
}

const fn in_apps(kind: &'static str, resource: &'static str) -> SearchedType {
    SearchedType { api_version: "apps/v1", kind, resource }
}

const PODS: [SearchedType; 1] = [SearchedType { api_version: "v1", kind: "Pod", resource: "pods" }];
const WORKLOADS: [SearchedType; 3] =
    [in_apps("Deployment", "deployments"), in_apps("StatefulSet", "statefulsets"), in_apps("DaemonSet", "daemonsets")];

impl Question {
    /// Whether `stored` has run the template that `new` has. `None` for a kind that keeps no revisions.
    pub fn has_revision(new: &Object, stored: &Object, namespace: &str) -> Option<Self> {
        let kept_in = match stored.kind {
            Kind::StatefulSet | Kind::DaemonSet => in_apps("ControllerRevision", "controllerrevisions"),
            Kind::Deployment | Kind::CustomWorkload => in_apps("ReplicaSet", "replicasets"),
            _ => return None,
        };
        let selector = stored.node.get("spec").get("selector").get("matchLabels").entries();
        Some(Self::HasRevision {
            kept_in,
            namespace: namespace.into(),
            labels: selector.iter().filter_map(|label| Some((label.key.into(), label.node.as_str()?.into()))).collect(),
            uid: stored.metadata.uid.into(),
            template: template_text(new.node.at(&new.pod()?.path(&[]))),
        })
    }

    /// Whether this Pod is what `kubectl debug --copy-to` makes.
    pub fn has_original(pod: &Object, namespace: &str) -> Self {
        let spec = pod.node.get("spec");
        Self::HasOriginal {
            namespace: namespace.into(),
            name: pod.name().into(),
            containers: names(spec.get("containers")),
            volumes: names(spec.get("volumes")),
        }
    }

    /// For a question whose answer is yes if any object of these types in its namespace `is_answered_by`.
    pub fn searched_types(&self) -> &[SearchedType] {
        match self {
            Self::HasRevision { kept_in, .. } => std::slice::from_ref(kept_in),
            Self::HasOriginal { .. } => &PODS,
            Self::SelectsWorkload { .. } => &WORKLOADS,
            Self::MayControl { .. } | Self::IsServed { .. } => &[],
        }
    }

    pub fn namespace(&self) -> &str {
        match self {
            Self::MayControl { namespace, .. }
            | Self::HasRevision { namespace, .. }
            | Self::HasOriginal { namespace, .. }
            | Self::SelectsWorkload { namespace, .. } => namespace,
            Self::IsServed { .. } => "",
        }
    }

    /// Narrows the search.
    pub fn label_selector(&self) -> String {
        let Self::HasRevision { labels, .. } = self else { return String::new() };
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<String>>().join(",")
    }

    pub fn is_answered_by(&self, object: Node) -> bool {
        let spec = object.get("spec");
        match self {
            Self::HasRevision { uid, template, .. } => {
                let mut owners = object.get("metadata").get("ownerReferences").items().iter();
                // A ControllerRevision holds a patch to its workload.
                let workload_spec = if spec.is_null() { object.get("data").get("spec") } else { spec };
                owners.any(|owner| owner.str("uid") == uid) && template_text(workload_spec.get("template")) == *template
            }
            Self::HasOriginal { name, containers, volumes, .. } => {
                object.get("status").str("phase") != "Succeeded"
                    && object.get("metadata").str("name") != name
                    && names(spec.get("containers")).is_subset(containers)
                    && names(spec.get("volumes")) == *volumes
            }
            Self::SelectsWorkload { selector, .. } => {
                let labels = spec.get("template").get("metadata").get("labels");
                // A Rollout's `workloadRef` names a Deployment with no replicas.
                !matches!(spec.get("replicas").value, Value::Int(0))
                    && selector.iter().all(|(key, value)| labels.get(key).as_str() == Some(value))
            }
            Self::MayControl { .. } | Self::IsServed { .. } => false,
        }
    }
}

fn names(list: Node) -> BTreeSet<String> {
    list.items().iter().map(|item| item.str("name").into()).collect()
}

/// Without the hash that a controller adds to each revision's labels.
fn template_text(template: Node) -> String {
    let labels = template.get("metadata").get("labels").entries().iter();
    let labels: BTreeMap<&str, Node> =
        labels.filter(|label| !label.key.ends_with("pod-template-hash")).map(|label| (label.key, label.node)).collect();
    json!([labels, canonical(template.get("metadata").get("annotations")), canonical(template.get("spec"))]).to_string()
}
