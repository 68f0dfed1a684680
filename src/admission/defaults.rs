//! The defaults that the API server fills in before any policy sees an object, as far as policies commonly read them.

use bumpalo::Bump;
use model::edit::{self, Edit};
use model::image::ImageRef;
use model::kind::Kind;
use model::limit_range::{Sizing, pod_total};
use model::namespace::NAME_LABEL;
use model::node::{Node, Value};
use model::object::Object;
use model::path::FieldPath;
use model::pod::{ComputeResource, ContainerType, Pod};
use model::quantity::Quantity;
use model::view::View;

use crate::request::NO_UID;
use crate::{Attributes, Operation};

/// The typed views allow for every default but those copied from another field, such as a Pod's requests from its
/// limits. An update is also compared with the stored object, which has all of them.
pub(crate) fn always_matter(attributes: &Attributes) -> bool {
    matches!(attributes.kind, Kind::Pod | Kind::ReplicationController) || attributes.operation == Operation::Update
}

pub fn with_defaults<'a>(object: &Object<'a>, arena: &'a Bump) -> Node<'a> {
    edit::apply(arena, object.node, &missing_defaults(object, false, arena)).0
}

/// As [`with_defaults`], for an object that a mutation has changed.
pub(crate) fn after_mutation<'a>(object: &Object<'a>, arena: &'a Bump) -> Node<'a> {
    edit::apply(arena, object.node, &missing_defaults(object, true, arena)).0
}

/// The API server fills in defaults before it mutates, so a mutated manifest must spell out any that would now come out
/// differently. A new label on a ReplicationController's template would otherwise join its selector.
pub(crate) fn to_write_out<'a>(before: &Object<'a>, after: &Object<'a>, arena: &'a Bump) -> Vec<Edit<'a>> {
    let after_defaults = after_mutation(after, arena);
    let mut defaults = missing_defaults(before, true, arena);
    defaults.retain(|default| {
        let is_still_missing = after.node.at(&default.path) == before.node.at(&default.path);
        is_still_missing && Some(after_defaults.at(&default.path)) != default.value
    });
    defaults
}

fn missing_defaults<'a>(object: &Object<'a>, is_mutated: bool, arena: &'a Bump) -> Vec<Edit<'a>> {
    let mut defaults = Defaults { root: object.node, arena, edits: Vec::new() };
    // A custom resource gets only the defaults of its CRD.
    if let Some(pod) = object.pod()
        && object.kind != Kind::CustomWorkload
    {
        defaults.of_pod_spec(pod);
        match object.kind {
            Kind::Pod => defaults.of_pod(pod),
            Kind::Job => defaults.of_job(object, pod, is_mutated),
            Kind::ReplicationController => defaults.of_replication_controller(pod),
            _ => {}
        }
    }
    match object.kind {
        Kind::Namespace => defaults.set(FieldPath::of(&["metadata", "labels", NAME_LABEL]), Node::text(object.name())),
        Kind::Service => defaults.of_service(),
        kind if kind.has_replicas() => defaults.set(FieldPath::of(&["spec", "replicas"]), Value::Int(1).into()),
        _ => {}
    }
    defaults.edits
}

struct Defaults<'a> {
    root: Node<'a>,
    arena: &'a Bump,
    edits: Vec<Edit<'a>>,
}

impl<'a> Defaults<'a> {
    fn set(&mut self, path: FieldPath<'a>, value: Node<'a>) {
        if self.root.at(&path).is_null() && !value.is_null() {
            self.edits.push(Edit::set(path, value));
        }
    }

    /// An amount as the API server prints it, such as `500m` for `0.5`.
    fn canonical(&self, amount: Node<'a>) -> Node<'a> {
        match Quantity::read(amount) {
            Ok(quantity) if !amount.is_null() => Node::text(self.arena.alloc_str(&quantity.canonical().to_string())),
            _ => amount,
        }
    }

    fn of_resources(&mut self, path: FieldPath<'a>) {
        for field in ["requests", "limits"] {
            for amount in self.root.at(&path).get(field).entries() {
                let canonical = self.canonical(amount.node);
                if canonical != amount.node {
                    self.edits.push(Edit::set(path.join(&[field, amount.key]), canonical));
                }
            }
        }
    }

    fn of_pod_spec(&mut self, pod: &Pod<'a>) {
        let spec = |key| pod.path(&["spec", key]);
        self.set(spec("restartPolicy"), Node::text("Always"));
        self.set(spec("dnsPolicy"), Node::text("ClusterFirst"));
        self.set(spec("schedulerName"), Node::text("default-scheduler"));
        self.set(spec("terminationGracePeriodSeconds"), Value::Int(30).into());
        self.set(spec("securityContext"), Value::Map(&[]).into());
        self.of_resources(spec("resources"));
        for container in pod.containers() {
            self.of_resources(container.path(&["resources"]));
            let is_latest = ImageRef::split(container.image).implied_tag() == Some("latest");
            let pull_policy = if is_latest { "Always" } else { "IfNotPresent" };
            self.set(container.path(&["imagePullPolicy"]), Node::text(pull_policy));
            self.set(container.path(&["resources"]), Value::Map(&[]).into());
            for index in 0..container.ports.len() {
                self.set(container.path(&["ports"]).index(index).key("protocol"), Node::text("TCP"));
            }
        }
    }

    /// A template does not get these.
    fn of_pod(&mut self, pod: &Pod<'a>) {
        let account = pod.spec_node.get("serviceAccount").as_str().unwrap_or("default");
        self.set(pod.path(&["spec", "serviceAccountName"]), Node::text(account));
        self.set(pod.path(&["spec", "enableServiceLinks"]), Value::Bool(true).into());
        self.of_pod_requests(pod);
        for container in pod.containers().filter(|container| container.container_type != ContainerType::Ephemeral) {
            for limit in container.node().get("resources").get("limits").entries() {
                self.set(container.path(&["resources", "requests", limit.key]), self.canonical(limit.node));
            }
        }
    }

    /// Under Pod-level limits, the Pod requests what its containers do before any mutation, or else its limit.
    fn of_pod_requests(&mut self, pod: &Pod<'a>) {
        let limits = pod.spec_node.get("resources").get("limits");
        if limits.entries().is_empty() {
            return;
        }
        for resource in ComputeResource::ALL {
            let requested = pod
                .app_and_init_containers()
                .map(|container| (container, Sizing { request: container.resources.request(resource), limit: None }));
            let request = match pod_total(requested).request {
                Some(total) => Node::text(self.arena.alloc_str(&total.to_string())),
                None => limits.get(resource.name()),
            };
            self.set(pod.path(&["spec", "resources", "requests", resource.name()]), self.canonical(request));
        }
    }

    fn of_job(&mut self, job: &Object<'a>, pod: &Pod<'a>, is_mutated: bool) {
        let mut generated = Vec::new();
        if !matches!(self.root.get("spec").get("manualSelector").value, Value::Bool(true)) {
            generated.extend(["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, job.name())));
            generated.extend(["controller-uid", "batch.kubernetes.io/controller-uid"].map(|key| (key, NO_UID)));
        }
        for (key, value) in &generated {
            self.set(pod.path(&["metadata", "labels", key]), Node::text(value));
        }
        // A Job with no labels of its own shares its template's map, and so gets the generated ones too. A webhook's
        // patch makes two maps of it first.
        if job.metadata.labels.is_empty() && !pod.metadata.labels.is_empty() {
            if is_mutated {
                generated.clear();
            }
            for (key, value) in generated.into_iter().chain(pod.metadata.labels.iter()) {
                self.set(FieldPath::of(&["metadata", "labels", key]), Node::text(value));
            }
        }
    }

    fn of_replication_controller(&mut self, pod: &Pod<'a>) {
        let labels = self.root.at(&pod.path(&["metadata", "labels"]));
        for path in [FieldPath::of(&["metadata", "labels"]), FieldPath::of(&["spec", "selector"])] {
            if self.root.at(&path).entries().is_empty() && labels.is_map() {
                self.edits.push(Edit::set(path, labels));
            }
        }
    }

    fn of_service(&mut self) {
        self.set(FieldPath::of(&["spec", "type"]), Node::text("ClusterIP"));
        self.set(FieldPath::of(&["spec", "sessionAffinity"]), Node::text("None"));
        for (index, port) in self.root.get("spec").get("ports").items().iter().enumerate() {
            let field = |key| FieldPath::of(&["spec", "ports"]).index(index).key(key);
            self.set(field("protocol"), Node::text("TCP"));
            self.set(field("targetPort"), port.get("port"));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn amounts_are_spelt_as_the_api_server_spells_them() {
        let arena = Bump::new();
        let pod = "{apiVersion: v1, kind: Pod, spec: {containers: [
                     {resources: {requests: {cpu: 0.5}, limits: {cpu: 2, memory: 2048Mi}}}]}}";
        let pod = Object::read(model::yaml::parse(&arena, pod, 0).unwrap().root, &[]).unwrap();
        assert_eq!(
            with_defaults(&pod, &arena).to_json()["spec"]["containers"][0]["resources"],
            json!({"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}})
        );
    }

    #[test]
    fn a_job_gets_the_generated_labels_only_while_it_shares_its_templates() {
        let arena = Bump::new();
        let job = |labels: &str| {
            let text =
                format!("{{apiVersion: batch/v1, kind: Job, spec: {{template: {{metadata: {{labels: {labels}}}}}}}}}");
            Object::read(model::yaml::parse(&arena, arena.alloc_str(&text), 0).unwrap().root, &[]).unwrap()
        };
        let count = |job: Node| job.get("metadata").get("labels").entries().len();
        assert_eq!(count(with_defaults(&job("{app: a}"), &arena)), 5);
        assert_eq!(count(after_mutation(&job("{app: a}"), &arena)), 1);
        assert_eq!(count(with_defaults(&job("null"), &arena)), 0);
    }
}
