//! Restricts `hostNetwork`, `hostPID` and `hostIPC`.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::HostNamespaces,
        summary: "Pods do not share the node's network, processes or IPC",
        reason: "A Pod in one of the node's namespaces sees the traffic, processes or shared memory of everything \
                 else there, and network policies do not hold it.",
        remedy: "Set the field to false, or remove it.",
        bad: example_pod!(
            "
  hostNetwork: true"
        ),
        good: example_pod!(""),
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let spec = &scope.pod.spec;
    let namespaces = [
        ("hostNetwork", "network", spec.host_network),
        ("hostPID", "PID", spec.host_pid),
        ("hostIPC", "IPC", spec.host_ipc),
    ];
    for (field, name, _) in namespaces.into_iter().filter(|(_, _, is_shared)| *is_shared) {
        let path = scope.pod.path(&["spec", field]);
        let message = format!("Host {name} namespaces are disallowed: {path} is set to true");
        findings.push(Finding::new(&CHECK.explanation, path, message));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn each_namespace_is_named() {
        assert_eq!(
            pod_security("pss-host-namespaces", "Baseline", "hostNetwork: true, hostPID: true, hostIPC: false"),
            [
                "Host network namespaces are disallowed: spec.hostNetwork is set to true",
                "Host PID namespaces are disallowed: spec.hostPID is set to true"
            ]
        );
    }
}
