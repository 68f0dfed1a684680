//! Chooses requests and limits for one resource across a Pod's containers, so that Kubernetes still runs the Pod.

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
    /// The unit that a share of a Pod's maximum is rounded to.
    pub step: Quantity,
    /// AKS writes out the request that a lone CPU limit implies, but not the one for memory.
    pub copies_lone_limit: bool,
    pub limits: Limits,
    /// The most that the whole Pod can have, under the quotas and on the largest Node.
    pub budget: Sizing,
}

pub struct Plan {
    /// For each container.
    pub sizes: Vec<Sizing>,
    /// Whether the budget has made it smaller than it would have been.
    pub is_cut: bool,
}

/// One way to size the containers.
#[derive(Clone, Copy)]
struct Attempt {
    /// For a container that has no values.
    request: Quantity,
    limit: Quantity,
    /// Whether values below the minimum are raised.
    raises: bool,
}

/// What containers that run at the same time leave of a maximum, and how many of them have no values yet.
#[derive(Clone, Copy)]
struct Room {
    left: Quantity,
    without_values: usize,
}

impl Sizer {
    pub fn plan(&self, containers: &[ContainerSizing]) -> Plan {
        let wanted = self.within_limit_ranges(containers);
        if self.is_within_budget(containers, &wanted) {
            return Plan { sizes: wanted, is_cut: false };
        }
        // The author's values stay. A container with none gets a small request, and still as high a limit as fits,
        // because a low limit could get it killed.
        let written = as_written(containers);
        let limit = self.share(self.budget.limit, containers, |size| size.limit);
        let limit = limit.min(self.share(self.limits.pod.max, containers, |size| size.limit.or(size.request)));
        let request = self.share(self.budget.request, containers, |size| size.request).min(self.minimum).min(limit);
        let small = self.attempt(containers, Attempt { request, limit, raises: false });
        let fits = self.is_within_budget(containers, &small) && self.is_within_limit_ranges(containers, &small);
        Plan { sizes: if fits { small } else { written }, is_cut: true }
    }

    /// The most complete mutation that the LimitRanges admit. Where they admit none, a Pod that was valid stays as it is.
    fn within_limit_ranges(&self, containers: &[ContainerSizing]) -> Vec<Sizing> {
        let attempt = |default, raises| self.attempt(containers, Attempt { request: default, limit: default, raises });
        let complete = attempt(self.default, true);
        if self.limits == Limits::default() || self.is_within_limit_ranges(containers, &complete) {
            return complete;
        }
        let taken = |size: Sizing| size.limit.or(size.request);
        let beside_raised = self.share(self.limits.pod.max, containers, |size| taken(self.raised(size)));
        let beside_written = self.share(self.limits.pod.max, containers, taken);
        let fallbacks = [attempt(beside_raised, true), attempt(beside_written, false), as_written(containers)];
        fallbacks.into_iter().find(|sizes| self.is_within_limit_ranges(containers, sizes)).unwrap_or(complete)
    }

    fn attempt(&self, containers: &[ContainerSizing], attempt: Attempt) -> Vec<Sizing> {
        let size = |&ContainerSizing { written, is_mutable, .. }: &ContainerSizing| match written {
            _ if !is_mutable => written,
            Sizing { request: None, limit: None } => self.defaults(attempt),
            _ if attempt.raises => self.consistent(self.raised(written)),
            _ => self.consistent(written),
        };
        containers.iter().map(size).collect()
    }

    fn raised(&self, written: Sizing) -> Sizing {
        let supplied = self.limits.defaults;
        let raise = |amount: Quantity, ceiling: Option<Quantity>| {
            // The LimitRange's own defaults win, also once they are written in.
            let is_supplied = [supplied.request, supplied.limit].contains(&Some(amount));
            if is_supplied { amount } else { amount.max(at_most(self.minimum, ceiling)) }
        };
        let limit = written.limit.map(|limit| raise(limit, self.limits.container.max));
        Sizing { request: written.request.map(|request| raise(request, limit.or(supplied.limit))), limit }
    }

    /// With a request that is no higher than the limit.
    fn consistent(&self, Sizing { request, limit }: Sizing) -> Sizing {
        let request = match request {
            Some(request) => Some(at_most(request, limit)),
            None if self.copies_lone_limit => limit,
            None => None,
        };
        Sizing { request, limit }
    }

    fn defaults(&self, attempt: Attempt) -> Sizing {
        let Limits { defaults: supplied, container, .. } = self.limits;
        let request = supplied.request.unwrap_or(attempt.request);
        let ours = at_most(attempt.limit.max(request), container.max_ratio.map(|ratio| request.times(ratio)));
        Sizing { request: Some(request), limit: Some(supplied.limit.unwrap_or(ours)) }
    }

    /// What is left of `max` for each container that has no values yet, up to the default. The others have `taken` theirs.
    fn share(
        &self,
        max: Option<Quantity>,
        containers: &[ContainerSizing],
        taken: impl Fn(Sizing) -> Option<Quantity>,
    ) -> Quantity {
        let Some(max) = max else { return self.default };
        let with = |room: Room, sizing: &ContainerSizing| {
            if sizing.is_mutable && sizing.written == Sizing::default() {
                Room { without_values: room.without_values + 1, ..room }
            } else {
                Room { left: room.left.minus(taken(sizing.written).unwrap_or_default()), ..room }
            }
        };
        let share_of = |room: Room| match room.without_values {
            0 => self.default,
            count => room.left.share(count, self.step).min(self.default),
        };
        // An init container runs beside the sidecars that start before it, and the regular ones beside all sidecars.
        let is_init = |sizing: &&ContainerSizing| sizing.container.container_type == ContainerType::Init;
        let mut beside_sidecars = Room { left: max, without_values: 0 };
        let mut share = self.default;
        for init in containers.iter().filter(is_init) {
            if init.container.is_sidecar() {
                beside_sidecars = with(beside_sidecars, init);
            } else {
                share = share.min(share_of(with(beside_sidecars, init)));
            }
        }
        share = share.min(share_of(containers.iter().filter(|sizing| !is_init(sizing)).fold(beside_sidecars, with)));
        if share.is_positive() { share } else { self.default }
    }

    fn is_within_limit_ranges(&self, containers: &[ContainerSizing], sizes: &[Sizing]) -> bool {
        let is_valid = |size: Sizing| {
            size.limit.is_none_or(|limit| size.request <= Some(limit))
                && self.limits.container.broken_by(size).is_none()
        };
        sizes.iter().all(|size| is_valid(self.limits.with_defaults(*size)))
            && self.limits.pod.broken_by(self.total(containers, sizes)).is_none()
    }

    /// What the author wrote may be over the budget. The mutation must then only not add to it.
    fn is_within_budget(&self, containers: &[ContainerSizing], sizes: &[Sizing]) -> bool {
        if self.budget == Sizing::default() {
            return true;
        }
        let total = self.total(containers, sizes);
        let written = self.total(containers, &as_written(containers));
        let fits = |amount, written, most: Option<Quantity>| most.is_none() || amount <= most.max(written);
        fits(total.request, written.request, self.budget.request) && fits(total.limit, written.limit, self.budget.limit)
    }

    /// For the whole Pod, after Kubernetes has filled in its own defaults.
    fn total(&self, containers: &[ContainerSizing], sizes: &[Sizing]) -> Sizing {
        pod_total(containers.iter().zip(sizes).map(|(it, size)| (it.container, self.limits.with_defaults(*size))))
    }
}

fn as_written(containers: &[ContainerSizing]) -> Vec<Sizing> {
    containers.iter().map(|container| container.written).collect()
}

fn at_most(amount: Quantity, ceiling: Option<Quantity>) -> Quantity {
    ceiling.map_or(amount, |ceiling| amount.min(ceiling))
}
