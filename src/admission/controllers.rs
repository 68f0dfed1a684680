//! What Kubernetes' controllers make from a workload, and as which user.

use bumpalo::Bump;
use model::kind::{BUILT_IN_KINDS, Kind, classify, group_of};
use model::node::{Entry, Node, Value};
use model::object::Object;
use model::path::FieldPath;
use model::pod::Pod;

use crate::UserInfo;
use crate::request::NO_UID;

/// Stands for a hash or a counter that only the controller could give.
const UNKNOWN: &str = "0";

/// A controller, with the kind of object that it creates.
pub(crate) struct Controller {
    pub username: &'static str,
    pub kind: Kind,
    pub api_version: &'static str,
    pub kind_name: &'static str,
    /// The API version and the kind of the created object's owner.
    owner: [&'static str; 2],
    /// Labels that the created object has beside those of its template.
    labels: &'static [(&'static str, LabelValue)],
}

#[derive(Clone, Copy)]
enum LabelValue {
    WorkloadName,
    Unknown,
}

const fn of_pods(
    username: &'static str,
    owner: [&'static str; 2],
    labels: &'static [(&'static str, LabelValue)],
) -> Controller {
    Controller { username, kind: Kind::Pod, api_version: "v1", kind_name: "Pod", owner, labels }
}

const REPLICA_SET_USER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const STATEFUL_SET_USER: &str = "system:serviceaccount:kube-system:statefulset-controller";
const TEMPLATE_HASH: &[(&str, LabelValue)] = &[("pod-template-hash", LabelValue::Unknown)];

const DEPLOYMENT_REPLICA_SETS: Controller = Controller {
    username: "system:serviceaccount:kube-system:deployment-controller",
    kind: Kind::ReplicaSet,
    api_version: "apps/v1",
    kind_name: "ReplicaSet",
    owner: ["apps/v1", "Deployment"],
    labels: TEMPLATE_HASH,
};
const DEPLOYMENT_PODS: Controller = of_pods(REPLICA_SET_USER, ["apps/v1", "ReplicaSet"], TEMPLATE_HASH);
const REPLICA_SET_PODS: Controller = of_pods(REPLICA_SET_USER, ["apps/v1", "ReplicaSet"], &[]);
const REPLICATION_CONTROLLER_PODS: Controller =
    of_pods("system:serviceaccount:kube-system:replication-controller", ["v1", "ReplicationController"], &[]);
const STATEFUL_SET_CLAIMS: Controller = Controller {
    username: STATEFUL_SET_USER,
    kind: Kind::Other,
    api_version: "v1",
    kind_name: "PersistentVolumeClaim",
    owner: ["apps/v1", "StatefulSet"],
    labels: &[],
};
const STATEFUL_SET_PODS: Controller = of_pods(
    STATEFUL_SET_USER,
    ["apps/v1", "StatefulSet"],
    &[
        ("controller-revision-hash", LabelValue::Unknown),
        ("apps.kubernetes.io/pod-index", LabelValue::Unknown),
        ("statefulset.kubernetes.io/pod-name", LabelValue::WorkloadName),
    ],
);
const DAEMON_SET_PODS: Controller = of_pods(
    "system:serviceaccount:kube-system:daemon-set-controller",
    ["apps/v1", "DaemonSet"],
    &[("controller-revision-hash", LabelValue::Unknown), ("pod-template-generation", LabelValue::Unknown)],
);
const CRON_JOB_JOBS: Controller = Controller {
    username: "system:serviceaccount:kube-system:cronjob-controller",
    kind: Kind::Job,
    api_version: "batch/v1",
    kind_name: "Job",
    owner: ["batch/v1", "CronJob"],
    labels: &[],
};
const JOB_PODS: Controller = of_pods(
    "system:serviceaccount:kube-system:job-controller",
    ["batch/v1", "Job"],
    &[
        ("job-name", LabelValue::WorkloadName),
        ("batch.kubernetes.io/job-name", LabelValue::WorkloadName),
        ("controller-uid", LabelValue::Unknown),
        ("batch.kubernetes.io/controller-uid", LabelValue::Unknown),
    ],
);

/// The controllers that a workload sets to work, in their order.
pub(crate) fn of(workload: Kind) -> &'static [Controller] {
    match workload {
        Kind::Deployment => &[DEPLOYMENT_REPLICA_SETS, DEPLOYMENT_PODS],
        // Argo Rollouts makes ReplicaSets. For another custom kind that is the best guess.
        Kind::ReplicaSet | Kind::CustomWorkload => &[REPLICA_SET_PODS],
        Kind::ReplicationController => &[REPLICATION_CONTROLLER_PODS],
        Kind::StatefulSet => &[STATEFUL_SET_CLAIMS, STATEFUL_SET_PODS],
        Kind::DaemonSet => &[DAEMON_SET_PODS],
        Kind::CronJob => &[CRON_JOB_JOBS, JOB_PODS],
        Kind::Job => &[JOB_PODS],
        _ => &[],
    }
}

/// The controllers that make Pods, ReplicaSets or Jobs. One may come more than once.
pub(crate) fn making(kind: Kind) -> impl Iterator<Item = &'static Controller> {
    let all = BUILT_IN_KINDS.iter().flat_map(|workload| of(workload.kind));
    all.filter(move |controller| controller.kind == kind && kind.is_derived())
}

/// Who makes objects like this stored one. Any that no built-in controller owns counts as the first such controller's.
pub(crate) fn creator_of(stored: &Object) -> UserInfo<'static> {
    if stored.is_mirror_pod() {
        let groups = &["system:nodes", "system:authenticated"];
        return UserInfo { username: "system:node:unknown", groups, ..UserInfo::default() };
    }
    let owner =
        stored.controller().map_or(Kind::Other, |owner| classify(group_of(owner.api_version), owner.kind, &[]).0);
    of(owner)
        .iter()
        .chain(making(stored.kind))
        .find(|controller| controller.kind == stored.kind)
        .unwrap_or(&REPLICA_SET_PODS)
        .user()
}

/// One object that a controller would create. It has the workload's name, since its own is not known.
pub(crate) struct Creation<'a> {
    pub tree: Node<'a>,
    /// The part of the workload that it is a copy of.
    pub source: FieldPath<'a>,
}

impl<'a> Creation<'a> {
    pub fn path_in_workload(&self, path: &FieldPath<'a>) -> FieldPath<'a> {
        self.source.concat(path)
    }
}

impl Controller {
    pub fn user(&self) -> UserInfo<'static> {
        let groups = &["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
        UserInfo { username: self.username, groups, ..UserInfo::default() }
    }

    /// `stored` is the workload's tree after mutation.
    pub fn creations<'a>(
        &self,
        workload: &Object<'a>,
        stored: Node<'a>,
        template: &Pod<'a>,
        arena: &'a Bump,
    ) -> Vec<Creation<'a>> {
        let copy_of = |source: FieldPath<'a>| {
            let original = stored.at(&source);
            let metadata = self.metadata(workload, original.get("metadata"), arena);
            Creation { tree: self.object(metadata, original.get("spec"), arena), source }
        };
        match self.kind {
            Kind::Pod => vec![copy_of(template.path(&[]))],
            Kind::Job => vec![copy_of(FieldPath::of(&["spec", "jobTemplate"]))],
            Kind::ReplicaSet => vec![self.replica_set(workload, stored, arena)],
            _ => {
                let claims = FieldPath::of(&["spec", "volumeClaimTemplates"]);
                (0..stored.at(&claims).items().len()).map(|index| copy_of(claims.clone().index(index))).collect()
            }
        }
    }

    /// A ReplicaSet has its template's labels, and its Deployment's annotations.
    fn replica_set<'a>(&self, deployment: &Object<'a>, stored: Node<'a>, arena: &'a Bump) -> Creation<'a> {
        let spec = stored.get("spec");
        let labels = spec.get("template").get("metadata").get("labels");
        let inherited =
            Node::map(arena, [("labels", labels), ("annotations", stored.get("metadata").get("annotations"))]);
        let is_copied = |entry: &&Entry| matches!(entry.key, "replicas" | "minReadySeconds" | "selector" | "template");
        let spec = Node::map_of(arena, spec.entries().iter().filter(is_copied).copied());
        let tree = self.object(self.metadata(deployment, inherited, arena), spec, arena);
        Creation { tree, source: FieldPath::default() }
    }

    fn object<'a>(&self, metadata: Node<'a>, spec: Node<'a>, arena: &'a Bump) -> Node<'a> {
        let api_version = Node::text(self.api_version);
        let kind = Node::text(self.kind_name);
        Node::map(arena, [("apiVersion", api_version), ("kind", kind), ("metadata", metadata), ("spec", spec)])
    }

    fn metadata<'a>(&self, workload: &Object<'a>, inherited: Node<'a>, arena: &'a Bump) -> Node<'a> {
        let name = Node::text(workload.name());
        let mut labels = inherited.get("labels").entries().to_vec();
        for (key, value) in self.labels {
            if inherited.get("labels").entry(key).is_none() {
                let value = match value {
                    LabelValue::WorkloadName => name,
                    LabelValue::Unknown => Node::text(UNKNOWN),
                };
                labels.push(Entry::new(key, value));
            }
        }
        let mut metadata = vec![Entry::new("name", name)];
        if self.kind == Kind::Other {
            // A claim has no owner, so that it outlives its StatefulSet. It gets the selector's labels.
            let selected = workload.node.get("spec").get("selector").get("matchLabels");
            labels.retain(|label| selected.entry(label.key).is_none());
            labels.extend_from_slice(selected.entries());
        } else {
            let [api_version, kind] = self.owner.map(Node::text);
            let uid = Node::text(NO_UID);
            let controller = Value::Bool(true).into();
            let owner =
                [("apiVersion", api_version), ("kind", kind), ("name", name), ("uid", uid), ("controller", controller)];
            metadata.push(Entry::new("ownerReferences", Node::list_of(arena, Node::map(arena, owner))));
        }
        if !labels.is_empty() {
            metadata.push(Entry::new("labels", Node::map_of(arena, labels)));
        }
        if inherited.get("annotations").is_map() {
            metadata.push(Entry::new("annotations", inherited.get("annotations")));
        }
        Node::map_of(arena, metadata)
    }
}
