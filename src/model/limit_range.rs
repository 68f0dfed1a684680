//! What a namespace's LimitRanges supply and demand, and how Kubernetes adds up a Pod's containers.

use std::collections::BTreeMap;

use crate::node::Node;
use crate::pod::{ContainerType, Pod, PodContainer};
use crate::quantity::{Quantities, Quantity};
use crate::view::{View, view};

view! {
    struct LimitRangeSpec<'a> {
        limits: Vec<LimitRangeItem<'a>> = "limits",
    }

    struct LimitRangeItem<'a> {
        limit_type: &'a str = "type",
        default_limit: Quantities<'a> = "default",
        default_request: Quantities<'a> = "defaultRequest",
        min: Quantities<'a> = "min",
        max: Quantities<'a> = "max",
        max_ratio: Quantities<'a> = "maxLimitRequestRatio",
    }
}

/// The request and the limit of one resource, for a container or for a whole Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sizing {
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

impl Sizing {
    /// From the `resources` of a container, a Pod's spec or a claim's spec.
    pub fn written_in(parent: Node, resource: &str) -> Self {
        let amount =
            |field: &str| Option::<Quantity>::read(parent.get("resources").get(field).get(resource)).ok().flatten();
        Self { request: amount("requests"), limit: amount("limits") }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<Quantity>,
    pub max: Option<Quantity>,
    pub max_ratio: Option<Quantity>,
}

/// The bound that a request or a limit breaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrokenBound {
    Min(Quantity),
    Max(Quantity),
    MaxRatio(Quantity),
}

impl Bounds {
    /// As in Kubernetes, a minimum needs a request, a maximum needs a limit, and a ratio needs both.
    pub fn broken_by(&self, Sizing { request, limit }: Sizing) -> Option<BrokenBound> {
        if let Some(min) = self.min
            && (request.is_none_or(|request| request < min) || limit.is_some_and(|limit| limit < min))
        {
            return Some(BrokenBound::Min(min));
        }
        if let Some(max) = self.max
            && (limit.is_none_or(|limit| limit > max) || request.is_some_and(|request| request > max))
        {
            return Some(BrokenBound::Max(max));
        }
        let ratio = self.max_ratio?;
        match (request.filter(|it| it.is_positive()), limit.filter(|it| it.is_positive())) {
            (Some(request), Some(limit)) if limit <= request.times(ratio) => None,
            _ => Some(BrokenBound::MaxRatio(ratio)),
        }
    }

    fn and(self, other: Self) -> Self {
        let lower = |a: Option<Quantity>, b: Option<Quantity>| a.into_iter().chain(b).min();
        Self {
            min: self.min.max(other.min),
            max: lower(self.max, other.max),
            max_ratio: lower(self.max_ratio, other.max_ratio),
        }
    }
}

/// The limits on one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub defaults: Sizing,
    pub container: Bounds,
    pub pod: Bounds,
    pub claim: Bounds,
}

impl Limits {
    /// What a container has once Kubernetes has filled in the defaults.
    pub fn with_defaults(&self, written: Sizing) -> Sizing {
        Sizing {
            request: written.request.or(written.limit).or(self.defaults.request),
            limit: written.limit.or(self.defaults.limit),
        }
    }

    /// The same for a whole Pod.
    pub fn pod_with_defaults(&self, pod: &Pod, resource: &str) -> Sizing {
        let containers = pod.containers_with_resources();
        let total = pod_total(containers.map(|it| (it, self.with_defaults(Sizing::written_in(it.node(), resource)))));
        let of_pod = Sizing::written_in(pod.spec_node, resource);
        Sizing { request: of_pod.request.or(total.request).or(of_pod.limit), limit: of_pod.limit.or(total.limit) }
    }

    /// Both sets of bounds hold, and the first default wins.
    fn and(self, other: Self) -> Self {
        Self {
            defaults: Sizing {
                request: self.defaults.request.or(other.defaults.request),
                limit: self.defaults.limit.or(other.defaults.limit),
            },
            container: self.container.and(other.container),
            pod: self.pod.and(other.pod),
            claim: self.claim.and(other.claim),
        }
    }
}

/// The limits of one LimitRange, or of several together, by the resource's name.
#[derive(Clone, Debug, Default)]
pub struct ResourceLimits(pub BTreeMap<String, Limits>);

impl ResourceLimits {
    pub fn of(spec: &LimitRangeSpec) -> Self {
        let mut all = Self::default();
        for item in &spec.limits {
            let lists = [&item.default_limit, &item.default_request, &item.min, &item.max, &item.max_ratio];
            for resource in lists.into_iter().flat_map(Quantities::names) {
                all.add(resource, item.limits(resource));
            }
        }
        all
    }

    pub fn add(&mut self, resource: &str, limits: Limits) {
        let known = self.0.entry(resource.into()).or_default();
        *known = known.and(limits);
    }

    pub fn get(&self, resource: &str) -> Limits {
        self.0.get(resource).copied().unwrap_or_default()
    }
}

impl LimitRangeItem<'_> {
    fn limits(&self, resource: &str) -> Limits {
        let bounds = Bounds {
            min: self.min.get(resource),
            max: self.max.get(resource),
            max_ratio: self.max_ratio.get(resource),
        };
        match self.limit_type {
            "Container" => {
                // The API server fills these in when it stores a LimitRange. A file has not been through that.
                let limit = self.default_limit.get(resource).or(bounds.max);
                let request = self.default_request.get(resource).or(limit).or(bounds.min);
                Limits { defaults: Sizing { request, limit }, container: bounds, ..Limits::default() }
            }
            "Pod" => Limits { pod: bounds, ..Limits::default() },
            "PersistentVolumeClaim" => Limits { claim: bounds, ..Limits::default() },
            _ => Limits::default(),
        }
    }
}

/// A Pod's request and limit: those of the containers that keep running or, if higher, those while an init container
/// runs beside the sidecars before it. Init containers come first, in their order.
pub fn pod_total<'p, 'a: 'p>(containers: impl IntoIterator<Item = (PodContainer<'p, 'a>, Sizing)>) -> Sizing {
    let sum = |a: Option<Quantity>, b: Option<Quantity>| a.into_iter().chain(b).reduce(Quantity::plus);
    let mut running = Sizing::default();
    let mut peak = Sizing::default();
    for (container, size) in containers {
        let together = Sizing { request: sum(running.request, size.request), limit: sum(running.limit, size.limit) };
        peak = Sizing { request: peak.request.max(together.request), limit: peak.limit.max(together.limit) };
        if container.container_type == ContainerType::Regular || container.is_sidecar() {
            running = together;
        }
    }
    peak
}
