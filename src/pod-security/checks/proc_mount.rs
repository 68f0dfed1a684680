//! Restricts `securityContext.procMount` of containers.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, quoted};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-proc-mount",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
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
};

pub static CHECK: Check = Check { rule: &RULE, id: "procMount", restricted_since: Some(35), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if scope.level == PssLevel::Baseline && scope.excuses_user_namespace() {
        return;
    }
    for context in scope.container_contexts() {
        let Some(mount) = context.fields.proc_mount.filter(|mount| *mount != "Default") else { continue };
        let finding = context
            .finding(&RULE, &["procMount"], |path| format!("ProcMount must be undefined/nil or 'Default' in {path}"));
        findings.push(finding.with_value(mount));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("procMount", found.must_not_set(&format!("securityContext.procMount to {}", quoted(found.values()))))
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
