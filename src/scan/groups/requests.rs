//! The requests that the API server would send.

use bumpalo::Bump;
use serde_json::{Value, json};

use crate::groups::Subject;
use crate::model::kind::{Kind, group_and_version};
use crate::model::node::{Entry, Node, Value as Tree};
use crate::model::object::Object;
use crate::model::pod::Pod;

const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

/// The object as the API server holds it: with its type, which the items of a list lack, its namespace and defaults.
pub fn whole(object: &Object, namespace: &str) -> Value {
    let mut json = object.node.to_json();
    (json["apiVersion"], json["kind"]) = (object.api_version.into(), object.kind_name.into());
    if !namespace.is_empty() {
        json["metadata"]["namespace"] = namespace.into();
    }
    if object.kind != Kind::CustomWorkload {
        super::defaults::fill(&mut json, object);
    }
    json
}

pub fn admission_request(Subject { object, old, resource, namespace, .. }: Subject, user: &Value) -> String {
    let (group, version) = group_and_version(object.api_version);
    let kind = json!({"group": group, "version": version, "kind": object.kind_name});
    let resource = json!({"group": group, "version": version, "resource": resource});
    let (operation, options) = if old.is_some() { ("UPDATE", "UpdateOptions") } else { ("CREATE", "CreateOptions") };
    let mut request = json!({
        "uid": NO_UID, "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": object.metadata.name, "operation": operation, "userInfo": user, "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
    });
    request["object"] = whole(object, namespace);
    request["oldObject"] = old.map_or(Value::Null, |old| whole(old, namespace));
    if !namespace.is_empty() {
        request["namespace"] = namespace.into();
    }
    request.to_string()
}

/// The kind that owns a workload's Pods, and the service account that makes them.
fn maker<'a>(workload: &Object<'a>) -> ([&'a str; 2], &'static str) {
    match workload.kind {
        Kind::StatefulSet => (["apps/v1", "StatefulSet"], "statefulset-controller"),
        Kind::DaemonSet => (["apps/v1", "DaemonSet"], "daemon-set-controller"),
        Kind::Job | Kind::CronJob => (["batch/v1", "Job"], "job-controller"),
        Kind::ReplicationController => (["v1", "ReplicationController"], "replication-controller"),
        _ => (["apps/v1", "ReplicaSet"], "replicaset-controller"),
    }
}

pub fn pod_maker(workload: &Object) -> Value {
    let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
    json!({"username": format!("system:serviceaccount:kube-system:{}", maker(workload).1), "groups": groups})
}

/// The Pod that a workload would make, under the workload's name.
pub fn pod_of<'a>(workload: &Object<'a>, template: &Pod<'a>, arena: &'a Bump) -> Node<'a> {
    let (name, [api_version, kind]) = (Node::text(workload.name()), maker(workload).0.map(Node::text));
    let owner = [("apiVersion", api_version), ("kind", kind), ("name", name), ("uid", Node::text(NO_UID))];
    let owner =
        owner.into_iter().chain([("controller", Tree::Bool(true).into())]).map(|(key, node)| Entry::new(key, node));
    let map = |entries: &mut dyn Iterator<Item = Entry<'a>>| {
        Node::from(Tree::Map(bumpalo::collections::Vec::from_iter_in(entries, arena).into_bump_slice()))
    };
    let own = [Entry::new("name", name), Entry::new("ownerReferences", Node::list_of(arena, map(&mut { owner })))];
    let written = template.path(&["metadata"]).segments().iter().fold(workload.node, |node, step| node.child(*step));
    let copied = written.entries().iter().filter(|entry| matches!(entry.key, "labels" | "annotations")).copied();
    let metadata = map(&mut own.into_iter().chain(copied));
    let (api_version, kind) = (Node::text("v1"), Node::text("Pod"));
    Node::map(
        arena,
        [("apiVersion", api_version), ("kind", kind), ("metadata", metadata), ("spec", template.spec_node)],
    )
}
