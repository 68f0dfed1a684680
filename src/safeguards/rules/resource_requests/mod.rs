//! Reads `resources` of regular and init containers, and of the Pod.

mod budget;
mod injected_limits;
mod mutator;
mod sizing;

use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
pub use injected_limits::ANNOTATION as INJECTED_LIMITS;
use model::pod::ComputeResource;

use crate::{RuleInput, Safeguard};

pub static RULE: Rule = Rule {
    name: "resource-requests",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Workloads],
    summary: "Containers request CPU and memory",
    reason: "The scheduler and the autoscalers place and size Pods by their requests. A container that requests \
             nothing overfills its node and is the first to be evicted. At Enforce, missing values get defaults \
             and tiny ones are raised to a minimum.",
    remedy: "Set resources.requests.cpu and resources.requests.memory on the container.",
    bad: example_pod!(""),
    good: example_pod!(
        "
      resources:
        requests: {cpu: 100m, memory: 128Mi}"
    ),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check).with_mutator(mutator::mutate);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Some(pod) = input.object.pod() else { return };
    for container in pod.app_and_init_containers() {
        let lacks = |resource: ComputeResource| {
            container.resources.request(resource).or(pod.spec.resources.request(resource)).is_none()
        };
        let (keys, which): (&[&str], &str) = match ComputeResource::ALL.map(lacks) {
            [false, false] => continue,
            [true, true] => (&["resources", "requests"], ""),
            [true, false] => (&["resources", "requests", "cpu"], " for cpu"),
            [false, true] => (&["resources", "requests", "memory"], " for memory"),
        };
        let message = format!("container {} has no resource requests{which}", container.name);
        findings.push(Finding::new(&RULE, container.path(keys), message).in_container(container));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{messages, pod};

    #[test]
    fn a_limit_implies_the_request_and_one_missing_is_named() {
        let workload = pod("initContainers: [{name: a}], containers: [{name: b, resources: {limits: {cpu: 1}}}]");
        assert_eq!(
            messages("resource-requests", &workload),
            ["container a has no resource requests", "container b has no resource requests for memory"]
        );
    }

    #[test]
    fn pod_level_resources_count() {
        let workload = pod("resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}, containers: [{name: a}]");
        assert!(messages("resource-requests", &workload).is_empty());
    }
}
