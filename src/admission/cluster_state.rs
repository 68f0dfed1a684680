//! The other objects that bear on a verdict, whether they come from files or from a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use model::api_type::ApiType;
use model::kind::{Kind, group_of};
use model::limit_range::ResourceLimits;
use model::namespace::{NAME_LABEL, SecurityLabels};
use model::object::{Body, Object};
use model::service::ServiceIndex;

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
    /// By API group and kind, from discovery and from CRDs among the files.
    api_types: BTreeMap<(String, String), ApiType>,
}

#[derive(Clone, Debug, Default)]
pub struct NamespaceLabels {
    pub all: BTreeMap<String, String>,
    pub pod_security: SecurityLabels,
}

#[derive(Clone, Debug, Default)]
struct LimitRanges {
    by_name: BTreeMap<String, ResourceLimits>,
    /// All of them together. It is worked out on first use, and again after a change.
    merged: OnceLock<ResourceLimits>,
}

impl ClusterState {
    /// The kinds that it keeps.
    pub const KINDS: [Kind; 3] = [Kind::Service, Kind::LimitRange, Kind::Namespace];

    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.limit_ranges.is_empty() && self.namespaces.is_empty()
    }

    pub fn add(&mut self, namespace: &str, object: &Object) {
        match &object.body {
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
