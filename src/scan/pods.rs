//! What is running, and what the rules find in the Pods themselves.

use crate::config::Sender;
use crate::engine::{self, Context, Request};
use crate::model::finding::{Action, Finding};
use crate::model::kind::Kind;
use crate::model::object::{Body, Object};
use crate::model::pod::Role;

pub fn is_running_pod(object: &Object) -> bool {
    object.kind == Kind::Pod && !matches!(object.node.get("status").str("phase"), "Succeeded" | "Failed")
}

/// Not a Deployment's earlier revision, and not a Job or a Pod that has ended.
pub fn is_in_use(made: &Object) -> bool {
    match (made.kind, &made.body) {
        (Kind::ReplicaSet, Body::Workload { replicas, .. }) => *replicas > 0,
        (Kind::Job, _) => !made.node.get("status").get("active").is_null(),
        _ => is_running_pod(made),
    }
}

/// What would be found in the Pod that a controller makes to replace this one.
pub fn replacement_findings<'a>(pod: &Object<'a>, context: Context) -> Vec<Finding<'a>> {
    let mut findings = pod_findings(pod, context);
    findings.retain(|finding| !finding.path.passes_through(Role::Ephemeral.field()));
    findings
}

pub fn pod_findings<'a>(pod: &Object<'a>, context: Context) -> Vec<Finding<'a>> {
    let sender = if pod.is_mirror_pod() { Sender::Kubelet } else { Sender::Controller };
    let request = Request { object: pod, old: None, namespace: pod.metadata.namespace, sender };
    let mut findings = engine::validate(request, context);
    findings.extend(
        engine::admission::predict(request, context).into_iter().filter(|finding| finding.action == Action::Deny),
    );
    findings
}
