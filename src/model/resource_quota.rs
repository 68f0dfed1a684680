//! A ResourceQuota, as far as it counts Pods and their resources.

use std::collections::BTreeMap;

use crate::limit_range::ResourceLimits;
use crate::node::Node;
use crate::pod::Pod;
use crate::quantity::{Quantities, Quantity};
use crate::view::{View, ViewResult, view};

view! {
    struct QuotaSpec<'a> {
        hard: Quantities<'a> = "hard",
        scopes: Vec<&'a str> = "scopes",
        scope_selector: ScopeSelector<'a> = "scopeSelector",
    }

    struct ScopeSelector<'a> { requirements: Vec<WrittenRequirement<'a>> = "matchExpressions" }

    struct WrittenRequirement<'a> {
        scope: &'a str = "scopeName",
        operator: &'a str = "operator",
        values: Vec<&'a str> = "values",
    }

    struct QuotaStatus<'a> { used: Quantities<'a> = "used" }
}

#[derive(Clone, Debug, Default)]
pub struct Quota {
    pub hard: BTreeMap<String, Quantity>,
    pub used: BTreeMap<String, Quantity>,
    scopes: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug)]
struct ScopeRequirement {
    scope: String,
    operator: String,
    values: Vec<String>,
}

impl Quota {
    pub fn read(object: Node) -> ViewResult<Self> {
        let spec = QuotaSpec::read_field(object, "spec")?;
        let mut scopes = Vec::new();
        for scope in spec.scopes {
            scopes.push(ScopeRequirement { scope: scope.into(), operator: "Exists".into(), values: Vec::new() });
        }
        for WrittenRequirement { scope, operator, values } in spec.scope_selector.requirements {
            let values = values.into_iter().map(String::from).collect();
            scopes.push(ScopeRequirement { scope: scope.into(), operator: operator.into(), values });
        }
        Ok(Self { hard: spec.hard.to_map(), used: QuotaStatus::read_field(object, "status")?.used.to_map(), scopes })
    }

    /// A Pod is best-effort when it has no request and no limit.
    pub fn covers(&self, pod: &Pod, is_best_effort: bool) -> bool {
        let has_deadline = !pod.spec_node.get("activeDeadlineSeconds").is_null();
        let priority_class = pod.spec_node.str("priorityClassName");
        self.scopes.iter().all(|ScopeRequirement { scope, operator, values }| match (&**scope, &**operator) {
            ("Terminating", _) => has_deadline,
            ("NotTerminating", _) => !has_deadline,
            ("BestEffort", _) => is_best_effort,
            ("NotBestEffort", _) => !is_best_effort,
            ("PriorityClass", "Exists") => !priority_class.is_empty(),
            ("PriorityClass", "DoesNotExist") => priority_class.is_empty(),
            ("PriorityClass", "In") => values.iter().any(|value| value == priority_class),
            ("PriorityClass", "NotIn") => values.iter().all(|value| value != priority_class),
            _ => false,
        })
    }
}

/// What a key under `hard` counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counted<'k> {
    Pods,
    Requests(&'k str),
    Limits(&'k str),
}

impl<'k> Counted<'k> {
    /// `None` for a key that is not about Pods.
    pub fn by(key: &'k str) -> Option<Self> {
        match key.split_once('.') {
            _ if matches!(key, "pods" | "count/pods") => Some(Self::Pods),
            Some(("requests", "storage")) => None,
            Some(("requests", resource)) => Some(Self::Requests(resource)),
            Some(("limits", resource @ ("cpu" | "memory" | "ephemeral-storage"))) => Some(Self::Limits(resource)),
            _ if matches!(key, "cpu" | "memory" | "ephemeral-storage") || key.starts_with("hugepages-") => {
                Some(Self::Requests(key))
            }
            _ => None,
        }
    }

    /// How much of it one Pod takes, with the defaults of its namespace's LimitRanges.
    pub fn of_pod(self, pod: &Pod, limits: &ResourceLimits) -> Quantity {
        let sizing = |resource: &str| limits.get(resource).pod_with_defaults(pod, resource);
        match self {
            Self::Pods => Quantity::whole(1),
            Self::Requests(resource) => sizing(resource).request.unwrap_or_default(),
            Self::Limits(resource) => sizing(resource).limit.unwrap_or_default(),
        }
    }
}
