//! Restricts `securityContext.runAsNonRoot`.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::RunAsNonRoot,
        summary: "Containers must run as a user other than root",
        reason: "Root in a container is root on the node once anything else gives way. With this set, the kubelet \
                 refuses to start an image that would run as root. A Pod with hostUsers: false is excused.",
        remedy: "Set securityContext.runAsNonRoot to true, on the Pod or on each container.",
        bad: example_pod!(""),
        good: example_pod!(
            "
  securityContext: {runAsNonRoot: true}"
        ),
    },
    level: PssLevel::Restricted,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let is_inherited = scope.pod.spec.security.run_as_non_root == Some(true);
    for setter in scope.setters().filter(|_| !scope.excuses_user_namespace()) {
        let written = setter.context.run_as_non_root;
        if !written.unwrap_or(is_inherited || setter.container.is_none()) {
            let finding = setter.finding(&CHECK.explanation, &["runAsNonRoot"], |path| {
                ["Containers must not run as root user in ", path].concat()
            });
            findings.push(Finding { value: written.map(|_| "false".into()), ..finding });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn a_container_inherits_it_but_cannot_undo_it() {
        assert_eq!(
            pod_security(
                "pss-run-as-non-root",
                "Restricted",
                "securityContext: {runAsNonRoot: true}, containers: [{name: a, securityContext: {}}]"
            )
            .len(),
            0
        );
        assert_eq!(
            pod_security(
                "pss-run-as-non-root",
                "Restricted",
                "securityContext: {runAsNonRoot: true}, containers: [{name: a, securityContext: {runAsNonRoot: \
                 false}}]"
            ),
            ["Containers must not run as root user in spec.containers[0].securityContext.runAsNonRoot"]
        );
    }
}
