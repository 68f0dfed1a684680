//! Restricts `ports[*].hostPort` of containers.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::pod::ContainerType;

use crate::kubernetes_wording::{CheckFindings, Forbidden, joined, using};
use crate::{Check, Scope};

const IMPLIED_REMEDY: &str = "Remove hostNetwork, which makes every containerPort a hostPort.";

pub static RULE: Rule = Rule {
    name: "pss-host-ports",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Containers do not bind ports on the node",
    reason: "A host port is reachable from outside the cluster's network, and can take the place of one of the \
             node's own services. In a hostNetwork Pod every containerPort is a host port.",
    remedy: "Remove the hostPort, and publish the port with a Service.",
    bad: example_pod!(
        "
      ports: [{containerPort: 80, hostPort: 80}]"
    ),
    good: example_pod!(
        "
      ports: [{containerPort: 80}]"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "hostPorts", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for container in scope.pod.containers() {
        for (index, port) in container.ports.iter().enumerate() {
            // The API server copies containerPort to hostPort in each hostNetwork Pod.
            let is_implied = scope.as_pod
                && port.host == 0
                && scope.pod.spec.host_network
                && container.container_type != ContainerType::Ephemeral;
            let number = if is_implied { port.container } else { port.host };
            if number != 0 {
                let path = container.path(&["ports"]).index(index).key("hostPort");
                let message = format!("HostPorts are forbidden under baseline security policy ({path} is {number})");
                let finding = Finding::new(&RULE, path, message).in_container(container).with_value(number.to_string());
                findings.push(if is_implied { finding.with_remedy(IMPLIED_REMEDY) } else { finding });
            }
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let ports = found.values();
    Forbidden::new("hostPort", using("container", found.containers(), "hostPort", ports.len(), &joined(ports)))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn host_network_implies_the_port() {
        assert_eq!(
            pod_security(
                "pss-host-ports",
                "Baseline",
                "containers: [{name: a, ports: [{containerPort: 80, hostPort: 0}]}]"
            )
            .len(),
            0
        );
        assert_eq!(
            pod_security(
                "pss-host-ports",
                "Baseline",
                "hostNetwork: true, containers: [{name: a, ports: [{containerPort: 80}]}]"
            ),
            ["HostPorts are forbidden under baseline security policy (spec.containers[0].ports[0].hostPort is 80)"]
        );
    }
}
