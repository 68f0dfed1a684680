//! Services, and an index that finds the ones which route to the same Pods and port.

use std::collections::{BTreeSet, HashMap};

use super::node::{Node, Value};
use super::view::{FieldError, StringMap, View, ViewResult, view};

/// The key under which the index has every Service with a selector.
const ANY_TARGET: &str = "";

view! {
    struct ServiceSpec<'a> {
        kind: &'a str = "type",
        cluster_ip: &'a str = "clusterIP",
        cluster_ips: Vec<&'a str> = "clusterIPs",
        selector: StringMap<'a> = "selector",
        ports: Vec<ServicePort<'a>> = "ports",
    }

    struct ServicePort<'a> {
        port: i64 = "port",
        target: TargetPort<'a> = "targetPort",
        protocol: &'a str = "protocol",
    }
}

#[derive(Debug, Default)]
pub enum TargetPort<'a> {
    #[default]
    SameAsPort,
    Number(i64),
    Name(&'a str),
}

impl<'a> View<'a> for TargetPort<'a> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        match node.value {
            Value::Int(0) | Value::Text("") => Ok(Self::SameAsPort),
            Value::Int(number) => Ok(Self::Number(number)),
            Value::Text(name) => Ok(Self::Name(name)),
            _ => Err(FieldError::expected("a port number or name", node)),
        }
    }
}

/// Where a Service sends traffic. Two Services clash when their selectors are equal and they share a target.
#[derive(Clone, Debug)]
pub struct Routes {
    /// The namespace and the sorted selector.
    pub selector: String,
    targets: Vec<String>,
}

impl Routes {
    fn index_keys(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(String::as_str).chain([ANY_TARGET])
    }
}

impl ServiceSpec<'_> {
    /// `None` for a Service with no selector. One that never clashes has no targets.
    pub fn routes(&self, namespace: &str) -> Option<Routes> {
        let headless = self.cluster_ip == "None" || self.cluster_ips.first() == Some(&"None");
        // Argo Rollouts points its stable and canary Services at one revision between rollouts.
        let managed_by_argo = self.selector.get("rollouts-pod-template-hash").is_some();
        let can_clash = !(headless || managed_by_argo || self.kind == "ExternalName");
        if self.selector.is_empty() {
            return None;
        }
        let mut pairs: Vec<(&str, &str)> = self.selector.iter().collect();
        pairs.sort_unstable();
        let mut selector = namespace.to_owned();
        selector.extend(pairs.into_iter().flat_map(|(key, value)| ["\0", key, "\0", value]));
        let targets = if can_clash { self.ports.iter().map(ServicePort::target).collect() } else { Vec::new() };
        Some(Routes { selector, targets })
    }
}

impl ServicePort<'_> {
    fn target(&self) -> String {
        let protocol = if self.protocol.is_empty() { "TCP" } else { self.protocol };
        match self.target {
            TargetPort::SameAsPort => format!("{}/{protocol}", self.port),
            TargetPort::Number(number) => format!("{number}/{protocol}"),
            TargetPort::Name(name) => format!("{name}/{protocol}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ServiceIndex {
    /// Service names by selector, then by target.
    names: HashMap<String, HashMap<String, BTreeSet<String>>>,
    /// By namespace and name. Files may hold one Service twice, as a base and an overlay.
    routes: HashMap<(String, String), Vec<Routes>>,
}

impl ServiceIndex {
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    pub fn add(&mut self, namespace: &str, name: &str, routes: Routes) {
        let by_target = self.names.entry(routes.selector.clone()).or_default();
        for target in routes.index_keys() {
            by_target.entry(target.into()).or_default().insert(name.to_owned());
        }
        self.routes.entry((namespace.to_owned(), name.to_owned())).or_default().push(routes);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        for routes in self.routes.remove(&(namespace.to_owned(), name.to_owned())).unwrap_or_default() {
            let Some(by_target) = self.names.get_mut(&routes.selector) else { continue };
            for target in routes.index_keys() {
                if by_target.get_mut(target).is_some_and(|names| names.remove(name) && names.is_empty()) {
                    by_target.remove(target);
                }
            }
            if by_target.is_empty() {
                self.names.remove(&routes.selector);
            }
        }
    }

    /// The Services with this selector, whatever their ports, by name.
    pub fn with_selector(&self, routes: &Routes) -> impl Iterator<Item = &str> {
        let names = self.names.get(&routes.selector).and_then(|by_target| by_target.get(ANY_TARGET));
        names.into_iter().flatten().map(String::as_str)
    }

    /// For each target, the first other Service that has it: one name is enough to act on, and keeps reports linear.
    pub fn clashes(&self, name: &str, routes: &Routes) -> BTreeSet<&str> {
        let Some(by_target) = self.names.get(&routes.selector) else { return BTreeSet::new() };
        let sharers = routes.targets.iter().filter_map(|target| by_target.get(target));
        sharers.filter_map(|names| names.iter().map(String::as_str).find(|other| *other != name)).collect()
    }
}
