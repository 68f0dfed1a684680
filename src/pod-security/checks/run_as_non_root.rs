//! Restricts `securityContext.runAsNonRoot`.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-run-as-non-root",
    category: Category::PodSecurity(PssLevel::Restricted),
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "Containers must run as a user other than root",
    reason: "Root in a container is root on the node once anything else gives way. With this set, the kubelet \
             refuses to start an image that would run as root. A Pod with hostUsers: false is excused.",
    remedy: "Set securityContext.runAsNonRoot to true, on the Pod or on each container.",
    bad: example_pod!(""),
    good: example_pod!(
        "
  securityContext: {runAsNonRoot: true}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "runAsNonRoot", restricted_since: Some(0), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if scope.excuses_user_namespace() {
        return;
    }
    let is_inherited = scope.pod.spec.security.run_as_non_root == Some(true);
    for context in scope.security_contexts() {
        let written = context.fields.run_as_non_root;
        if !written.unwrap_or(is_inherited || context.container.is_none()) {
            let finding = context
                .finding(&RULE, &["runAsNonRoot"], |path| ["Containers must not run as root user in ", path].concat());
            findings.push(Finding { value: written.map(|_| "false".into()), ..finding });
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let set_to_false = found.with_value();
    let detail = if set_to_false.is_empty() {
        format!("pod or {} must set securityContext.runAsNonRoot=true", found.owners())
    } else {
        set_to_false.must_not_set("securityContext.runAsNonRoot=false")
    };
    Forbidden::new("runAsNonRoot != true", detail)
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
