//! What a namespace's LimitRanges supply and demand.

use super::pod::{Amounts, Resource};
use super::quantity::Quantity;
use super::view::view;

view! {
    struct LimitRangeSpec<'a> {
        limits: Vec<LimitRangeItem<'a>> = "limits",
    }

    struct LimitRangeItem<'a> {
        scope: &'a str = "type",
        default_limit: Amounts = "default",
        default_request: Amounts = "defaultRequest",
        min: Amounts = "min",
        max: Amounts = "max",
        max_ratio: Amounts = "maxLimitRequestRatio",
    }
}

/// The request and limit of one resource, for a container or summed over a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sizing {
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<Quantity>,
    pub max: Option<Quantity>,
    pub max_ratio: Option<Quantity>,
}

impl Bounds {
    pub fn admit(&self, Sizing { request, limit }: Sizing) -> bool {
        let within =
            |amount: Quantity| self.min.is_none_or(|min| amount >= min) && self.max.is_none_or(|max| amount <= max);
        request.map_or(self.min.is_none(), within)
            && limit.map_or(self.max.is_none(), within)
            && self.max_ratio.is_none_or(|ratio| request.zip(limit).is_some_and(|(low, high)| high <= low.times(ratio)))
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
}

impl Limits {
    /// Both sets of bounds hold, and the first default wins.
    pub fn and(self, other: Self) -> Self {
        let defaults = Sizing {
            request: self.defaults.request.or(other.defaults.request),
            limit: self.defaults.limit.or(other.defaults.limit),
        };
        Self { defaults, container: self.container.and(other.container), pod: self.pod.and(other.pod) }
    }
}

impl LimitRangeSpec<'_> {
    pub fn limits(&self, resource: Resource) -> Limits {
        self.limits.iter().map(|item| item.limits(resource)).fold(Limits::default(), Limits::and)
    }
}

impl LimitRangeItem<'_> {
    fn limits(&self, resource: Resource) -> Limits {
        let bounds = Bounds {
            min: self.min.get(resource),
            max: self.max.get(resource),
            max_ratio: self.max_ratio.get(resource),
        };
        match self.scope {
            "Container" => {
                // The API server fills these in when it stores a LimitRange; a file has not been through that.
                let limit = self.default_limit.get(resource).or(bounds.max);
                let request = self.default_request.get(resource).or(limit).or(bounds.min);
                Limits { defaults: Sizing { request, limit }, container: bounds, ..Limits::default() }
            }
            "Pod" => Limits { pod: bounds, ..Limits::default() },
            _ => Limits::default(),
        }
    }
}
