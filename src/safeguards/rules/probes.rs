//! Reads `livenessProbe` and `readinessProbe` of regular containers, and the Pod's `restartPolicy`.

use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::kind::Kind;
use model::pod::ContainerType;

use crate::{RuleInput, Safeguard};

static RULE: Rule = Rule {
    name: "probes",
    category: Category::BestPractice,
    severity: Severity::Low,
    // A Job and a CronJob run to completion.
    targets: &[
        Target::Kind(Kind::Pod),
        Target::Kind(Kind::Deployment),
        Target::Kind(Kind::StatefulSet),
        Target::Kind(Kind::DaemonSet),
        Target::Kind(Kind::ReplicaSet),
        Target::Kind(Kind::ReplicationController),
        Target::Kind(Kind::CustomWorkload),
    ],
    summary: "Containers that keep running have a liveness and a readiness probe",
    reason: "Without a readiness probe, a Pod gets traffic before it can serve it, and a broken rollout replaces \
             the working one. Without a liveness probe, a hung process is never restarted. Jobs, CronJobs and \
             Pods that run to completion need neither.",
    remedy: "Add a livenessProbe and a readinessProbe (httpGet, tcpSocket, grpc or exec) to the container.",
    bad: example_pod!(""),
    good: example_pod!(
        "
      livenessProbe: {httpGet: {path: /, port: 80}}
      readinessProbe: {httpGet: {path: /, port: 80}}"
    ),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Some(pod) = input.object.pod() else { return };
    for container in pod.app_and_init_containers() {
        let restart_policy =
            if container.restart_policy.is_empty() { pod.spec.restart_policy } else { container.restart_policy };
        if container.container_type != ContainerType::Regular || matches!(restart_policy, "Never" | "OnFailure") {
            continue;
        }
        for (field, probe) in
            [("livenessProbe", &container.liveness_probe), ("readinessProbe", &container.readiness_probe)]
        {
            if probe.is_none() {
                let message = format!(
                    "Container {} in your Pod {} has no {field}. Required probes: readinessProbe, livenessProbe",
                    container.name,
                    input.object.name()
                );
                findings.push(Finding::new(&RULE, container.path(&[field]), message).in_container(container));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{deployment, messages, pod};

    #[test]
    fn each_missing_probe_is_one_finding() {
        let workload =
            deployment("containers: [{name: a, livenessProbe: {grpc: {port: 1}}, readinessProbe: }, {name: b}]");
        assert_eq!(
            messages("probes", &workload),
            [("a", "readinessProbe"), ("b", "livenessProbe"), ("b", "readinessProbe")].map(|(name, probe)| format!(
                "Container {name} in your Pod web has no {probe}. Required probes: readinessProbe, livenessProbe"
            ))
        );
    }

    #[test]
    fn what_runs_to_completion_needs_none() {
        assert!(messages("probes", &pod("restartPolicy: OnFailure, containers: [{name: a}]")).is_empty());
        assert!(messages("probes", &pod("initContainers: [{name: a}], ephemeralContainers: [{name: b}]")).is_empty());
        assert!(messages("probes", &pod("containers: [{name: a, restartPolicy: Never}]")).is_empty());
        assert_eq!(
            messages("probes", &pod("restartPolicy: Never, containers: [{name: a, restartPolicy: Always}]")).len(),
            2
        );
        let job = deployment("containers: [{name: a}]").replace("apps/v1", "batch/v1").replace("Deployment", "Job");
        assert!(messages("probes", &job).is_empty());
    }
}
