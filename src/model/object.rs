//! One Kubernetes object, read as far as its kind requires.

use super::kind::{self, CustomKind, Kind};
use super::limit_range::LimitRangeSpec;
use super::node::{Node, Value};
use super::path::FieldPath;
use super::pod::Pod;
use super::resource_quota::Quota;
use super::service::ServiceSpec;
use super::view::{FieldError, StringMap, View, ViewResult, view};

view! {
    struct Metadata<'a> {
        name: &'a str = "name",
        generate_name: &'a str = "generateName",
        namespace: &'a str = "namespace",
        uid: &'a str = "uid",
        labels: StringMap<'a> = "labels",
        annotations: StringMap<'a> = "annotations",
        owners: Vec<Owner<'a>> = "ownerReferences",
    }

    struct Owner<'a> {
        api_version: &'a str = "apiVersion",
        kind: &'a str = "kind",
        name: &'a str = "name",
        uid: &'a str = "uid",
        controller: bool = "controller",
    }

    struct Scale {
        replicas: Option<i64> = "replicas",
    }

    struct NodeSpec<'a> {
        taints: Vec<Taint<'a>> = "taints",
        provider_id: &'a str = "providerID",
    }

    struct Taint<'a> {
        key: &'a str = "key",
        value: &'a str = "value",
        effect: &'a str = "effect",
    }
}

#[derive(Debug)]
pub struct Object<'a> {
    pub node: Node<'a>,
    pub kind: Kind,
    pub api_version: &'a str,
    pub kind_name: &'a str,
    pub metadata: Metadata<'a>,
    pub body: Body<'a>,
}

#[derive(Debug)]
pub enum Body<'a> {
    Workload { pod: Box<Pod<'a>>, replicas: i64 },
    Service(ServiceSpec<'a>),
    StorageClass { provisioner: &'a str },
    Node(NodeSpec<'a>),
    LimitRange(LimitRangeSpec<'a>),
    ResourceQuota(Box<Quota>),
    Opaque,
}

impl<'a> Object<'a> {
    pub fn read(node: Node<'a>, custom_kinds: &'a [CustomKind]) -> ViewResult<Self> {
        Self::read_as(node, View::read_field(node, "apiVersion")?, View::read_field(node, "kind")?, custom_kinds)
    }

    /// For an object whose type is stated beside it, as in a review or an API server's list.
    pub fn read_as(
        node: Node<'a>,
        api_version: &'a str,
        kind_name: &'a str,
        custom_kinds: &'a [CustomKind],
    ) -> ViewResult<Self> {
        if !node.is_map() {
            return Err(FieldError::expected("a map", node));
        }
        let group = kind::group_of(api_version);
        let (kind, template) = kind::classify(group, kind_name, custom_kinds);
        if kind == Kind::Other {
            check_type(node, group, kind_name)?;
        }
        let body = match (kind, template) {
            (_, Some(template)) => match Pod::read(node, template)? {
                Some(pod) if kind.has_replicas() => {
                    Body::Workload { pod, replicas: Scale::read_field(node, "spec")?.replicas.unwrap_or(1) }
                }
                Some(pod) => Body::Workload { pod, replicas: 1 },
                None => Body::Opaque,
            },
            (Kind::Service, _) => Body::Service(View::read_field(node, "spec")?),
            (Kind::StorageClass, _) => Body::StorageClass { provisioner: View::read_field(node, "provisioner")? },
            (Kind::Node, _) => Body::Node(View::read_field(node, "spec")?),
            (Kind::LimitRange, _) => Body::LimitRange(View::read_field(node, "spec")?),
            (Kind::ResourceQuota, _) => Body::ResourceQuota(Quota::read(node)?.into()),
            _ => Body::Opaque,
        };
        let object = Self { node, kind, api_version, kind_name, metadata: View::read_field(node, "metadata")?, body };
        object.check_name_lengths()?;
        Ok(object)
    }

    /// Every finding in a Pod may repeat these names. Kubernetes refuses longer ones too.
    fn check_name_lengths(&self) -> ViewResult<()> {
        const MAX_NAME: usize = 253;
        let Some(pod) = self.pod() else { return Ok(()) };
        let too_long = if self.name().len() > MAX_NAME {
            Some(FieldPath::of(&["metadata", if self.metadata.name.is_empty() { "generateName" } else { "name" }]))
        } else if self.metadata.namespace.len() > MAX_NAME {
            Some(FieldPath::of(&["metadata", "namespace"]))
        } else {
            pod.containers()
                .find(|container| container.name.len() > MAX_NAME)
                .map(|container| container.path(&["name"]))
        };
        match too_long {
            Some(path) => {
                Err(FieldError::new(self.node.at(&path), format!("is longer than {MAX_NAME} characters")).under(&path))
            }
            None => Ok(()),
        }
    }

    /// For an object whose fields cannot be read, or that a request does not carry, as on a deletion.
    pub fn opaque(node: Node<'a>, api_version: &'a str, kind_name: &'a str, custom_kinds: &[CustomKind]) -> Self {
        let (kind, _) = kind::classify(kind::group_of(api_version), kind_name, custom_kinds);
        let metadata = View::read_field(node, "metadata").unwrap_or_default();
        Self { node, kind, api_version, kind_name, metadata, body: Body::Opaque }
    }

    pub fn pod(&self) -> Option<&Pod<'a>> {
        if let Body::Workload { pod, .. } = &self.body { Some(pod) } else { None }
    }

    /// True for scaling, labels, finalizers and `rollout restart`.
    pub fn keeps_pod_spec_of(&self, old: &Object) -> bool {
        let Some((new_pod, old_pod)) = self.pod().zip(old.pod()) else { return false };
        if self.kind == Kind::CustomWorkload {
            crate::meaning::is_same(new_pod.spec_node, old_pod.spec_node)
        } else {
            new_pod.spec_node == old_pod.spec_node
        }
    }

    /// How many Pods it runs at once. A DaemonSet has one on each of `nodes`, if it tolerates them all.
    pub fn pod_count(&self, nodes: usize) -> usize {
        let spec = self.node.get("spec");
        let count = match self.kind {
            Kind::Pod => return 1,
            Kind::DaemonSet => return nodes.max(1),
            Kind::Job => spec.get("parallelism"),
            Kind::CronJob => spec.get("jobTemplate").get("spec").get("parallelism"),
            _ => spec.get("replicas"),
        };
        if let Value::Int(count) = count.value { count.try_into().unwrap_or_default() } else { 1 }
    }

    pub fn taints(&self) -> &[Taint<'a>] {
        if let Body::Node(spec) = &self.body { &spec.taints } else { &[] }
    }

    /// Its name, or the prefix that its name will be generated from.
    pub fn name(&self) -> &'a str {
        if self.metadata.name.is_empty() { self.metadata.generate_name } else { self.metadata.name }
    }

    /// Whether it claims to be a kubelet's record of a static Pod.
    pub fn is_mirror_pod(&self) -> bool {
        self.kind == Kind::Pod && self.metadata.annotations.get("kubernetes.io/config.mirror").is_some()
    }

    pub fn controller(&self) -> Option<&Owner<'a>> {
        self.metadata.owners.iter().find(|owner| owner.controller)
    }

    /// The namespace that it lands in: none for a cluster-scoped kind, and none assumed for a kind of unknown scope.
    pub fn namespace_or(&self, default: &'a str) -> &'a str {
        match self.metadata.namespace {
            _ if self.kind.is_cluster_scoped() => "",
            "" if self.kind != Kind::Other => default,
            given => given,
        }
    }
}

/// A mistyped kind would pass as one that no rule reads, though the cluster would refuse it.
fn check_type(node: Node, group: &str, kind_name: &str) -> ViewResult<()> {
    let (field, problem) = match kind::intended_built_in(group, kind_name) {
        Some(meant) if meant.name == kind_name => {
            ("apiVersion", format!("must be {} for a {kind_name}", meant.api_version()))
        }
        Some(meant) => ("kind", format!("is not one that Kubernetes has. Did you mean {:?}?", meant.name)),
        None if kind_name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => return Ok(()),
        None => ("kind", "must be a word of ASCII letters and digits".into()),
    };
    Err(FieldError::new(node.get(field), problem).under_key(field))
}
