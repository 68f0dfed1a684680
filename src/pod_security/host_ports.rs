//! Restricts `ports[*].hostPort` of containers.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::pod::Role;
use crate::model::rule::{Explanation, Rule, example_pod};

const IMPLIED_REMEDY: &str = "Remove hostNetwork, which makes every containerPort a hostPort.";

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::HostPorts,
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
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for container in scope.pod.containers() {
        for (index, port) in container.ports.iter().enumerate() {
            // The API server copies containerPort to hostPort in each hostNetwork Pod.
            let is_implied =
                scope.as_pod && port.host == 0 && scope.pod.spec.host_network && container.role != Role::Ephemeral;
            let number = if is_implied { port.container } else { port.host };
            if number != 0 {
                let path = container.path(&["ports"]).index(index).key("hostPort");
                let message = format!("HostPorts are forbidden under baseline security policy ({path} is {number})");
                let finding = Finding::new(&CHECK.explanation, path, message)
                    .in_container(container)
                    .with_value(number.to_string());
                findings.push(if is_implied { finding.with_remedy(IMPLIED_REMEDY) } else { finding });
            }
        }
    }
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
