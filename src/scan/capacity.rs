//! How much the resources mutator would add to what Pods request, beside what the quotas and the Nodes have.

use std::collections::BTreeMap;

use admission::cluster_state::ClusterState;
use model::kind::Kind;
use model::object::Object;
use model::pod::ComputeResource;
use model::quantity::Quantity;
use model::resource_quota::Counted;

use crate::live::Visit;

#[derive(Clone, Copy, PartialEq)]
pub struct Requests {
    pub cpu: Quantity,
    pub memory: Quantity,
}

impl Default for Requests {
    fn default() -> Self {
        Self { cpu: Quantity::millis(0), memory: Quantity::mebibytes(0) }
    }
}

impl Requests {
    fn add(&mut self, amount: impl Fn(ComputeResource) -> Quantity) {
        self.cpu = self.cpu.plus(amount(ComputeResource::Cpu));
        self.memory = self.memory.plus(amount(ComputeResource::Memory));
    }
}

impl std::fmt::Display for Requests {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} of CPU and {} of memory", self.cpu, self.memory)
    }
}

#[derive(Default)]
pub struct Capacity {
    /// By namespace, once every workload there has been mutated.
    pub namespaces: BTreeMap<String, AddedRequests>,
    pub added: Requests,
    /// By the Pods that run now.
    pub requested: Requests,
    /// `None` where the Nodes cannot be listed.
    pub allocatable: Option<Requests>,
}

#[derive(Default)]
pub struct AddedRequests {
    pub added: Requests,
    /// Such as `compute has 500m of requests.cpu left`.
    pub quotas: Vec<String>,
}

impl Capacity {
    pub(crate) fn add(&mut self, visit: &Visit) {
        let state = visit.context.environment.cluster_state();
        let stored = visit.object;
        if self.allocatable.is_none() && state.node_count() > 0 {
            let sum = |resource| state.allocatable(resource).fold(Quantity::default(), Quantity::plus);
            self.allocatable.insert(Requests::default()).add(sum);
        }
        if stored.kind == Kind::Pod {
            self.requested.add(|resource| total_request(stored, resource, &state));
        }
        if visit.is_child_of_result || !visit.result.is_mutated() {
            return;
        }
        let kinds = &visit.context.config.custom_kinds;
        let Ok(mutated) = Object::read_as(visit.mutated, stored.api_version, stored.kind_name, kinds) else { return };
        let growth =
            |resource| total_request(&mutated, resource, &state).minus(total_request(stored, resource, &state));
        if !ComputeResource::ALL.into_iter().any(|resource| growth(resource).is_positive()) {
            return;
        }
        let namespace = stored.metadata.namespace;
        let new_entry = || AddedRequests { added: Requests::default(), quotas: room_in_quotas(namespace, &state) };
        self.namespaces.entry(namespace.into()).or_insert_with(new_entry).added.add(growth);
        self.added.add(growth);
    }
}

fn total_request(workload: &Object, resource: ComputeResource, state: &ClusterState) -> Quantity {
    let Some(pod) = workload.pod() else { return Quantity::default() };
    let limits = state.limits_for(workload.metadata.namespace, resource);
    let request = limits.pod_with_defaults(pod, resource.name()).request.unwrap_or_default();
    request.times(Quantity::whole(workload.pod_count(state.node_count())))
}

fn room_in_quotas(namespace: &str, state: &ClusterState) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, quota) in state.quotas(namespace).into_iter().flatten() {
        for (key, hard) in &quota.hard {
            if matches!(Counted::by(key), Some(Counted::Requests("cpu" | "memory"))) {
                let left = hard.minus(quota.used.get(key).copied().unwrap_or_default());
                lines.push(format!("{name} has {left} of {key} left"));
            }
        }
    }
    lines
}
