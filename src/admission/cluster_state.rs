//! The other objects that bear on a verdict, whether they come from files or from a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use model::api_type::ApiType;
use model::kind::{Kind, group_of};
use model::limit_range::{Limits, ResourceLimits};
use model::namespace::{MANAGED_BY_AKS, NAME_LABEL, SecurityLabels};
use model::object::{Body, Object};
use model::pod::{Amounts, ComputeResource};
use model::quantity::Quantity;
use model::resource_quota::Quota;
use model::service::ServiceIndex;
use model::view::View;

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub services: ServiceIndex,
    /// `None` without a cluster.
    pub server_minor: Option<u32>,
    /// Whether the API server runs without its own Pod Security Admission plugin.
    pub is_built_in_admission_off: bool,
    namespaces: HashMap<String, NamespaceLabels>,
    /// By namespace.
    limit_ranges: HashMap<String, LimitRanges>,
    /// By namespace, and then by name.
    quotas: HashMap<String, BTreeMap<String, Quota>>,
    /// What each Node can give to Pods, by its name.
    allocatable: HashMap<String, Amounts>,
    /// The most that any Node has of each resource. It is worked out on first use, and again after a change.
    largest_node: OnceLock<Amounts>,
    /// By API group and kind, from discovery and from CRDs among the files.
    api_types: BTreeMap<(String, String), ApiType>,
}

#[derive(Clone, Debug, Default)]
pub struct NamespaceLabels {
    pub all: BTreeMap<String, String>,
    pub pod_security: SecurityLabels,
    /// Whether it is stored with the label that only the platform can set.
    pub belongs_to_platform: bool,
}

#[derive(Clone, Debug, Default)]
struct LimitRanges {
    by_name: BTreeMap<String, ResourceLimits>,
    /// All of them together. It is worked out on first use, and again after a change.
    merged: OnceLock<ResourceLimits>,
}

impl ClusterState {
    /// The kinds that it keeps.
    pub const KINDS: [Kind; 5] = [Kind::Service, Kind::LimitRange, Kind::ResourceQuota, Kind::Namespace, Kind::Node];

    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.limit_ranges.is_empty() && self.namespaces.is_empty()
    }

    /// Adds an object that is stored in a cluster.
    pub fn add(&mut self, namespace: &str, object: &Object) {
        self.add_manifest(namespace, object);
        if object.kind == Kind::Node {
            let allocatable = Amounts::read_field(object.node.get("status"), "allocatable").unwrap_or_default();
            self.allocatable.insert(object.name().into(), allocatable);
            self.largest_node.take();
        } else if let (Kind::Namespace, Some(labels)) = (object.kind, self.namespaces.get_mut(object.name())) {
            labels.belongs_to_platform = object.metadata.labels.get(MANAGED_BY_AKS.0) == Some(MANAGED_BY_AKS.1);
        }
    }

    /// Adds an object from a file. That cannot say how large a Node is, or that a namespace is the platform's.
    pub fn add_manifest(&mut self, namespace: &str, object: &Object) {
        match &object.body {
            Body::ResourceQuota(quota) => {
                let known = self.quotas.entry(namespace.into()).or_default().entry(object.name().into()).or_default();
                let stored = std::mem::replace(known, (**quota).clone());
                if known.used.is_empty() {
                    known.used = stored.used;
                }
            }
            Body::Service(spec) => {
                if let Some(routes) = spec.routes(namespace) {
                    self.services.add(namespace, object.name(), routes);
                }
            }
            Body::LimitRange(spec) => {
                let ranges = self.limit_ranges.entry(namespace.to_owned()).or_default();
                ranges.by_name.insert(object.name().to_owned(), ResourceLimits::of(spec));
                ranges.merged.take();
            }
            _ if object.kind == Kind::Namespace => {
                // A base and an overlay may both define it, and the one with no labels must not hide the other.
                let labels = self.namespaces.entry(object.name().to_owned()).or_default();
                labels.all.extend(object.metadata.labels.to_map());
                labels.all.insert(NAME_LABEL.into(), object.name().into());
                labels.pod_security = SecurityLabels::of(labels.all.iter().map(|(key, value)| (&**key, &**value)));
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) {
        match kind {
            Kind::Service => self.services.remove(namespace, name),
            Kind::Namespace => _ = self.namespaces.remove(name),
            Kind::Node => {
                self.allocatable.remove(name);
                self.largest_node.take();
            }
            Kind::ResourceQuota => {
                let Some(quotas) = self.quotas.get_mut(namespace) else { return };
                quotas.remove(name);
                if quotas.is_empty() {
                    self.quotas.remove(namespace);
                }
            }
            Kind::LimitRange => {
                let Some(ranges) = self.limit_ranges.get_mut(namespace) else { return };
                ranges.by_name.remove(name);
                ranges.merged.take();
                if ranges.by_name.is_empty() {
                    self.limit_ranges.remove(namespace);
                }
            }
            _ => {}
        }
    }

    /// Takes everything about one kind from `fresh`, as after listing that kind anew.
    pub fn replace(&mut self, kind: Kind, fresh: Self) {
        match kind {
            Kind::Service => self.services = fresh.services,
            Kind::LimitRange => self.limit_ranges = fresh.limit_ranges,
            Kind::Namespace => self.namespaces = fresh.namespaces,
            Kind::ResourceQuota => self.quotas = fresh.quotas,
            Kind::Node => {
                self.allocatable = fresh.allocatable;
                self.largest_node.take();
            }
            _ => {}
        }
    }

    /// `None` for a namespace that is not known.
    pub fn namespace_labels(&self, namespace: &str) -> Option<&NamespaceLabels> {
        self.namespaces.get(namespace)
    }

    /// `None` for a namespace with no LimitRange.
    pub fn limits(&self, namespace: &str) -> Option<&ResourceLimits> {
        let ranges = self.limit_ranges.get(namespace)?;
        Some(ranges.merged.get_or_init(|| {
            let mut merged = ResourceLimits::default();
            for (resource, limits) in ranges.by_name.values().flat_map(|range| &range.0) {
                merged.add(resource, *limits);
            }
            merged
        }))
    }

    /// What the namespace's LimitRanges say of one resource. Without any, nothing is bounded.
    pub fn limits_for(&self, namespace: &str, resource: ComputeResource) -> Limits {
        self.limits(namespace).map(|limits| limits.get(resource.name())).unwrap_or_default()
    }

    /// The namespace of an add-on that the platform has installed. It is left alone, as the system namespaces are.
    pub fn belongs_to_platform(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|labels| labels.belongs_to_platform)
    }

    /// By name. `None` for a namespace with no ResourceQuota.
    pub fn quotas(&self, namespace: &str) -> Option<&BTreeMap<String, Quota>> {
        self.quotas.get(namespace)
    }

    pub fn node_count(&self) -> usize {
        self.allocatable.len()
    }

    pub fn allocatable(&self, resource: ComputeResource) -> impl Iterator<Item = Quantity> {
        self.allocatable.values().filter_map(move |amounts| amounts.get(resource))
    }

    /// No Pod can request more than this. `None` where no Node is known.
    pub fn largest_node(&self, resource: ComputeResource) -> Option<Quantity> {
        let largest = |resource| self.allocatable(resource).max();
        let amounts = || Amounts { cpu: largest(ComputeResource::Cpu), memory: largest(ComputeResource::Memory) };
        self.largest_node.get_or_init(amounts).get(resource)
    }

    /// The first description of a kind stands.
    pub fn add_api_type(&mut self, group: &str, kind: &str, api_type: ApiType) {
        self.api_types.entry((group.into(), kind.into())).or_insert(api_type);
    }

    /// A guess, for a kind that nothing has described.
    pub fn api_type(&self, api_version: &str, kind: &str) -> ApiType {
        let known = self.api_types.get(&(group_of(api_version).into(), kind.into()));
        known.cloned().unwrap_or_else(|| ApiType::guess(kind))
    }
}
