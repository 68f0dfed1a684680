//! Restricts `securityContext.capabilities.add` and `.drop` of containers.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

const BASELINE: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::Capabilities,
        summary: "Containers get no extra Linux capabilities",
        reason: "Capabilities such as SYS_ADMIN and NET_ADMIN are pieces of root's power over the node. Baseline \
                 allows only those that runtimes grant by default. Restricted requires dropping ALL, and allows \
                 adding back only NET_BIND_SERVICE.",
        remedy: "Remove the capability from securityContext.capabilities.add.",
        bad: example_pod!(
            "
      securityContext: {capabilities: {add: [SYS_ADMIN]}}"
        ),
        good: example_pod!(
            "
      securityContext: {capabilities: {drop: [ALL]}}"
        ),
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let is_restricted = scope.restricted_since(22);
    if is_restricted && scope.excuses_windows() {
        return;
    }
    let allowed: &[&str] = if is_restricted { &["NET_BIND_SERVICE"] } else { &BASELINE };
    for setter in scope.container_setters() {
        let capabilities = &setter.context.capabilities;
        if is_restricted && !capabilities.drop.contains(&"ALL") {
            let finding = setter.finding(&CHECK.explanation, &["capabilities", "drop"], |path| {
                ["All containers must drop ALL capabilities under restricted policy (", path, ")"].concat()
            });
            findings.push(finding.with_remedy("Set securityContext.capabilities.drop to [ALL] on the container."));
        }
        for (index, name) in capabilities.add.iter().enumerate().filter(|(_, name)| !allowed.contains(name)) {
            let path = setter.path(&["capabilities", "add"]).index(index);
            let finding = setter.finding_at(&CHECK.explanation, path, |path| match is_restricted {
                true => format!(
                    "Only NET_BIND_SERVICE may be added to capabilities under restricted policy ({path} is {name})"
                ),
                false => format!("Disallowed capabilities detected: {path} is {name}"),
            });
            findings.push(finding.with_value(*name));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn restricted_replaces_baseline() {
        assert_eq!(
            pod_security(
                "pss-capabilities",
                "Baseline",
                "containers: [{name: a, securityContext: {capabilities: {add: [KILL, NET_RAW]}}}]"
            ),
            ["Disallowed capabilities detected: spec.containers[0].securityContext.capabilities.add[1] is NET_RAW"]
        );
        assert_eq!(
            pod_security(
                "pss-capabilities",
                "Restricted",
                "containers: [{name: a, securityContext: {capabilities: {add: [KILL]}}}]"
            ),
            [
                "All containers must drop ALL capabilities under restricted policy \
                 (spec.containers[0].securityContext.capabilities.drop)",
                "Only NET_BIND_SERVICE may be added to capabilities under restricted policy \
                 (spec.containers[0].securityContext.capabilities.add[0] is KILL)"
            ]
        );
    }
}
