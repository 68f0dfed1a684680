//! Chooses requests and limits for one resource across a Pod's containers, within the namespace's LimitRanges.

use crate::model::limit_range::{Limits, Sizing};
use crate::model::quantity::Quantity;

/// One container, as far as one resource goes.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub written: Sizing,
    /// False for an exempted container, which still counts towards the Pod's totals.
    pub is_mutable: bool,
    /// An init container that ends before the others start.
    pub runs_alone: bool,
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
    /// The fullest mutation that the LimitRanges admit. Where none is, a Pod that was valid stays as it is.
    pub fn plan(&self, slots: &[Slot]) -> Vec<Sizing> {
        let attempt = |default: Quantity, raises: bool| -> Vec<Sizing> {
            let size =
                |slot: &Slot| if slot.is_mutable { self.size(slot.written, default, raises) } else { slot.written };
            slots.iter().map(size).collect()
        };
        let fullest = attempt(self.default, true);
        if self.limits == Limits::default() || self.admit(slots, &fullest) {
            return fullest;
        }
        let written: Vec<Sizing> = slots.iter().map(|slot| slot.written).collect();
        let (raised, unraised) = (self.share_of_pod(slots, &fullest), self.share_of_pod(slots, &written));
        let modest = [attempt(raised, true), attempt(unraised, false), written];
        modest.into_iter().find(|plan| self.admit(slots, plan)).unwrap_or(fullest)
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
            None => limit.filter(|_| self.copies_lone_limit),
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
    fn share_of_pod(&self, slots: &[Slot], sizes: &[Sizing]) -> Quantity {
        let Some(max) = self.limits.pod.max else { return self.default };
        let (mut left, mut takers) = (max, 0);
        for (slot, size) in slots.iter().zip(sizes).filter(|(slot, _)| !slot.runs_alone) {
            if slot.is_mutable && slot.written == Sizing::default() {
                takers += 1;
            } else {
                left = left.minus(size.limit.or(size.request).unwrap_or_default());
            }
        }
        Some(left.share(takers, self.step))
            .filter(|share| share.is_positive())
            .map_or(self.default, |share| share.min(self.default))
    }

    /// Whether the API server would accept the Pod, after filling in its own defaults.
    fn admit(&self, slots: &[Slot], sizes: &[Sizing]) -> bool {
        let supplied = self.limits.defaults;
        let (mut together, mut alone) = (Sizing::default(), Sizing::default());
        for (slot, size) in slots.iter().zip(sizes) {
            let (request, limit) = (size.request.or(size.limit).or(supplied.request), size.limit.or(supplied.limit));
            if !self.limits.container.admit(Sizing { request, limit })
                || limit.is_some_and(|limit| request > Some(limit))
            {
                return false;
            }
            if slot.runs_alone {
                alone = Sizing { request: alone.request.max(request), limit: alone.limit.max(limit) };
            } else {
                together = Sizing { request: sum(together.request, request), limit: sum(together.limit, limit) };
            }
        }
        self.limits
            .pod
            .admit(Sizing { request: together.request.max(alone.request), limit: together.limit.max(alone.limit) })
    }
}

fn at_most(amount: Quantity, ceiling: Option<Quantity>) -> Quantity {
    ceiling.map_or(amount, |ceiling| amount.min(ceiling))
}

fn sum(a: Option<Quantity>, b: Option<Quantity>) -> Option<Quantity> {
    a.into_iter().chain(b).reduce(Quantity::plus)
}
