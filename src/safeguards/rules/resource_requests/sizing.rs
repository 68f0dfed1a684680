//! Chooses requests and limits for one resource across a Pod's containers, within the namespace's LimitRanges.

use model::limit_range::{Limits, Sizing, pod_total};
use model::pod::{ContainerType, PodContainer};
use model::quantity::Quantity;

/// One container, as far as one resource goes.
#[derive(Clone, Copy)]
pub struct ContainerSizing<'p, 'a> {
    pub container: PodContainer<'p, 'a>,
    pub written: Sizing,
    /// False for an exempted container, which still counts towards the Pod's totals.
    pub is_mutable: bool,
}

pub struct Sizer {
    pub default: Quantity,
    pub minimum: Quantity,
    /// The unit that a share of a Pod's budget is rounded to.
    pub step: Quantity,
    /// AKS writes out the request that a lone CPU limit implies, but not the one for memory.
    pub copies_lone_limit: bool,
    pub limits: Limits,
}

impl Sizer {
    /// The most complete mutation that the LimitRanges admit. Where they admit none, a Pod that was valid stays as it is.
    pub fn plan(&self, containers: &[ContainerSizing]) -> Vec<Sizing> {
        let attempt = |default: Quantity, raises: bool| -> Vec<Sizing> {
            let size =
                |it: &ContainerSizing| if it.is_mutable { self.size(it.written, default, raises) } else { it.written };
            containers.iter().map(size).collect()
        };
        let complete = attempt(self.default, true);
        if self.limits == Limits::default() || self.is_within_limit_ranges(containers, &complete) {
            return complete;
        }
        let written: Vec<Sizing> = containers.iter().map(|it| it.written).collect();
        let raised = self.share_of_pod(containers, &complete);
        let unraised = self.share_of_pod(containers, &written);
        let fallbacks = [attempt(raised, true), attempt(unraised, false), written];
        fallbacks.into_iter().find(|plan| self.is_within_limit_ranges(containers, plan)).unwrap_or(complete)
    }

    fn size(&self, written: Sizing, default: Quantity, raises: bool) -> Sizing {
        if written == Sizing::default() {
            return self.defaults(default);
        }
        let supplied = self.limits.defaults;
        let raise = |amount: Quantity, ceiling: Option<Quantity>| {
            // The LimitRange's own defaults win, also once they are written in.
            let is_supplied = [supplied.request, supplied.limit].contains(&Some(amount));
            if raises && !is_supplied { amount.max(at_most(self.minimum, ceiling)) } else { amount }
        };
        let limit = written.limit.map(|limit| raise(limit, self.limits.container.max));
        let request = match written.request {
            Some(request) => Some(at_most(raise(request, limit.or(supplied.limit)), limit)),
            None if self.copies_lone_limit => limit,
            None => None,
        };
        Sizing { request, limit }
    }

    fn defaults(&self, default: Quantity) -> Sizing {
        let Limits { defaults: supplied, container, .. } = self.limits;
        let request = supplied.request.unwrap_or(default);
        let ours = at_most(default.max(request), container.max_ratio.map(|ratio| request.times(ratio)));
        Sizing { request: Some(request), limit: Some(supplied.limit.unwrap_or(ours)) }
    }

    /// What is left under the Pod's maximum for each container that has no values yet.
    fn share_of_pod(&self, containers: &[ContainerSizing], sizes: &[Sizing]) -> Quantity {
        let Some(max) = self.limits.pod.max else { return self.default };
        let mut left = max;
        let mut without_values = 0;
        for (it, size) in containers.iter().zip(sizes) {
            // An init container that ends before the others start can use the whole maximum.
            if it.container.container_type == ContainerType::Init && !it.container.is_sidecar() {
                continue;
            }
            if it.is_mutable && it.written == Sizing::default() {
                without_values += 1;
            } else {
                left = left.minus(size.limit.or(size.request).unwrap_or_default());
            }
        }
        Some(left.share(without_values, self.step))
            .filter(|share| share.is_positive())
            .map_or(self.default, |share| share.min(self.default))
    }

    /// Whether the API server would accept the Pod, after filling in its own defaults.
    fn is_within_limit_ranges(&self, containers: &[ContainerSizing], sizes: &[Sizing]) -> bool {
        let supplied = self.limits.defaults;
        let mut defaulted = Vec::new();
        for (it, size) in containers.iter().zip(sizes) {
            let request = size.request.or(size.limit).or(supplied.request);
            let limit = size.limit.or(supplied.limit);
            let is_above_limit = limit.is_some_and(|limit| request > Some(limit));
            if is_above_limit || self.limits.container.broken_by(Sizing { request, limit }).is_some() {
                return false;
            }
            defaulted.push((it.container, Sizing { request, limit }));
        }
        self.limits.pod.broken_by(pod_total(defaulted)).is_none()
    }
}

fn at_most(amount: Quantity, ceiling: Option<Quantity>) -> Quantity {
    ceiling.map_or(amount, |ceiling| amount.min(ceiling))
}
