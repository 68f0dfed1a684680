//! The defaults that the API server fills in before any policy sees an object, as far as policies commonly read them.

use bumpalo::Bump;
use model::edit::{self, Edit};
use model::image::ImageRef;
use model::kind::Kind;
use model::namespace::NAME_LABEL;
use model::node::{Node, Value};
use model::object::Object;
use model::path::FieldPath;
use model::pod::{ContainerType, Pod};

use crate::request::NO_UID;

pub fn with_defaults<'a>(object: &Object<'a>, arena: &'a Bump) -> Node<'a> {
    let mut defaults = Defaults { root: object.node, edits: Vec::new() };
    // A custom resource gets only the defaults of its CRD.
    if let Some(pod) = object.pod()
        && object.kind != Kind::CustomWorkload
    {
        defaults.of_pod_spec(pod);
        match object.kind {
            Kind::Pod => defaults.of_pod(pod),
            Kind::Job => defaults.of_job(object, pod),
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
    edit::apply(arena, object.node, &defaults.edits).0
}

struct Defaults<'a> {
    root: Node<'a>,
    edits: Vec<Edit<'a>>,
}

impl<'a> Defaults<'a> {
    fn set(&mut self, path: FieldPath<'a>, value: Node<'a>) {
        if self.root.at(&path).is_null() && !value.is_null() {
            self.edits.push(Edit::set(path, value));
        }
    }

    fn of_pod_spec(&mut self, pod: &Pod<'a>) {
        let spec = |key| pod.path(&["spec", key]);
        self.set(spec("restartPolicy"), Node::text("Always"));
        self.set(spec("dnsPolicy"), Node::text("ClusterFirst"));
        self.set(spec("schedulerName"), Node::text("default-scheduler"));
        self.set(spec("terminationGracePeriodSeconds"), Value::Int(30).into());
        self.set(spec("securityContext"), Value::Map(&[]).into());
        for container in pod.containers() {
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
        for container in pod.containers().filter(|container| container.container_type != ContainerType::Ephemeral) {
            for limit in container.node().get("resources").get("limits").entries() {
                self.set(container.path(&["resources", "requests", limit.key]), limit.node);
            }
        }
    }

    fn of_job(&mut self, job: &Object<'a>, pod: &Pod<'a>) {
        let mut generated = Vec::new();
        if !matches!(self.root.get("spec").get("manualSelector").value, Value::Bool(true)) {
            generated.extend(["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, job.name())));
            generated.extend(["controller-uid", "batch.kubernetes.io/controller-uid"].map(|key| (key, NO_UID)));
        }
        for (key, value) in &generated {
            self.set(pod.path(&["metadata", "labels", key]), Node::text(value));
        }
        // A Job with no labels of its own gets those of its template.
        if job.metadata.labels.is_empty() {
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
