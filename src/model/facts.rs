//! What the engine knows beyond the object that it judges: from the other files, or from the cluster.

use std::collections::{BTreeMap, HashMap};

use super::kind::Kind;
use super::limit_range::Limits;
use super::namespace::SecurityLabels;
use super::object::{Body, Object};
use super::pod::Resource;
use super::service::ServiceIndex;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub services: ServiceIndex,
    /// By namespace, then by the LimitRange's name; CPU and memory.
    limit_ranges: HashMap<String, BTreeMap<String, [Limits; 2]>>,
    namespaces: HashMap<String, SecurityLabels>,
    /// `None` without a cluster.
    pub server_minor: Option<u32>,
    pub is_built_in_admission_off: bool,
}

impl Facts {
    /// The kinds that facts come from.
    pub const KINDS: [Kind; 3] = [Kind::Service, Kind::LimitRange, Kind::Namespace];

    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.limit_ranges.is_empty() && self.namespaces.is_empty()
    }

    pub fn learn(&mut self, namespace: &str, object: &Object) {
        match &object.body {
            Body::Service(spec) => {
                if let Some(routes) = spec.routes(namespace) {
                    self.services.add(namespace, object.name(), routes);
                }
            }
            Body::LimitRange(spec) => {
                let limits = Resource::ALL.map(|resource| spec.limits(resource));
                self.limit_ranges.entry(namespace.to_owned()).or_default().insert(object.name().to_owned(), limits);
            }
            _ if object.kind == Kind::Namespace => {
                // A base and an overlay may both define it, and the one with no labels must not hide the other.
                let known = self.namespaces.entry(object.name().to_owned()).or_default();
                let labels = SecurityLabels::of(object.metadata.labels).0.into_iter();
                known
                    .0
                    .iter_mut()
                    .zip(labels)
                    .filter(|(_, label)| label.is_some())
                    .for_each(|(known, label)| *known = label);
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, kind: Kind, namespace: &str, name: &str) {
        match kind {
            Kind::Service => self.services.remove(namespace, name),
            Kind::Namespace => _ = self.namespaces.remove(name),
            Kind::LimitRange => {
                let ranges = self.limit_ranges.get_mut(namespace);
                if ranges.is_some_and(|ranges| ranges.remove(name).is_some() && ranges.is_empty()) {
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
    pub fn security_labels(&self, namespace: &str) -> Option<&SecurityLabels> {
        self.namespaces.get(namespace)
    }

    pub fn limits(&self, namespace: &str, resource: Resource) -> Limits {
        let ranges = self.limit_ranges.get(namespace).into_iter().flat_map(BTreeMap::values);
        ranges.map(|limits| limits[resource as usize]).reduce(Limits::and).unwrap_or_default()
    }
}
