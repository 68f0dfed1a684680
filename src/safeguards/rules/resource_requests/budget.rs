//! The most that one Pod of a workload can take, so that all of them still pass the quotas and fit a Node.

use admission::cluster_state::ClusterState;
use model::kind::Kind;
use model::limit_range::Sizing;
use model::pod::{ComputeResource, Pod};
use model::quantity::Quantity;
use model::resource_quota::Counted;

use crate::RuleInput;

#[derive(Default)]
pub struct Budget {
    /// For a whole Pod. `None` is no bound.
    pub most: Sizing,
    /// What sets the bound, for the message.
    pub cause: String,
}

impl Budget {
    pub fn of(input: &RuleInput, pod: &Pod, resource: ComputeResource, step: Quantity, state: &ClusterState) -> Self {
        let limits = state.limits_for(input.namespace, resource);
        let as_written = limits.pod_with_defaults(pod, resource.name()).request;
        // A Pod that fits no Node as it was written is meant for a larger one, which an autoscaler may add.
        let largest_node = state.largest_node(resource).filter(|largest| as_written < Some(*largest));
        let mut budget = Self { most: Sizing { request: largest_node, limit: None }, cause: String::new() };
        // After mutation no Pod is best-effort.
        for allowance in resource_quota::allowances(state, input.namespace, pod, false, input.old) {
            let most = match allowance.counted {
                Counted::Requests(counted) if counted == resource.name() => &mut budget.most.request,
                Counted::Limits(counted) if counted == resource.name() => &mut budget.most.limit,
                _ => continue,
            };
            let share = allowance.room().share(most_pods_at_once(input, state), step);
            if most.is_none_or(|most| share < most) {
                *most = Some(share);
                budget.cause = format!("the ResourceQuota {} has no room for more", allowance.quota);
            }
        }
        budget
    }

    pub fn reason(&self) -> &str {
        if self.cause.is_empty() { "no Node has room for more" } else { &self.cause }
    }
}

/// A rolling update starts new Pods before it stops old ones, by default a quarter more.
fn most_pods_at_once(input: &RuleInput, state: &ClusterState) -> usize {
    let pods = input.object.pod_count(state.node_count()).max(1);
    let is_rolling = matches!(input.object.kind, Kind::Deployment | Kind::CustomWorkload)
        && input.object.node.get("spec").get("strategy").str("type") != "Recreate";
    if is_rolling && input.old.is_some() { pods + pods.div_ceil(4) } else { pods }
}
