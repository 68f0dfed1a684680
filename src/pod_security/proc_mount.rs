//! Restricts `securityContext.procMount` of containers.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::ProcMount,
        summary: "The masks on /proc stay in place",
        reason: "The runtime hides the parts of /proc that describe or control the node's kernel. Baseline lets a Pod \
                 with hostUsers: false unmask them.",
        remedy: "Set securityContext.procMount to Default, or remove it.",
        bad: example_pod!(
            "
      securityContext: {procMount: Unmasked}"
        ),
        good: example_pod!(
            "
      securityContext: {procMount: Default}"
        ),
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if scope.level == PssLevel::Baseline && scope.excuses_user_namespace() {
        return;
    }
    for setter in scope.container_setters() {
        let Some(mount) = setter.context.proc_mount.filter(|mount| *mount != "Default") else { continue };
        let finding = setter.finding(&CHECK.explanation, &["procMount"], |path| {
            format!("ProcMount must be undefined/nil or 'Default' in {path}")
        });
        findings.push(finding.with_value(mount));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn only_baseline_excuses_a_user_namespace() {
        assert_eq!(
            pod_security(
                "pss-proc-mount",
                "Baseline",
                "hostUsers: false, containers: [{name: a, securityContext: {procMount: Unmasked}}]"
            )
            .len(),
            0
        );
        assert_eq!(
            pod_security(
                "pss-proc-mount",
                "Restricted",
                "hostUsers: false, containers: [{name: a, securityContext: {procMount: Unmasked}}]"
            ),
            ["ProcMount must be undefined/nil or 'Default' in spec.containers[0].securityContext.procMount"]
        );
    }
}
