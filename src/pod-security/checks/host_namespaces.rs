//! Restricts `hostNetwork`, `hostPID` and `hostIPC`.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, joined};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-host-namespaces",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Pods do not share the node's network, processes or IPC",
    reason: "A Pod in one of the node's namespaces sees the traffic, processes or shared memory of everything \
             else there, and network policies do not hold it.",
    remedy: "Set the field to false, or remove it.",
    bad: example_pod!(
        "
  hostNetwork: true"
    ),
    good: example_pod!(""),
};

pub static CHECK: Check = Check { rule: &RULE, id: "hostNamespaces", restricted_since: None, find, describe };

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
        findings.push(Finding::new(&RULE, path, message));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("host namespaces", joined(found.iter().map(|finding| format!("{}=true", finding.path.last_key()))))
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
