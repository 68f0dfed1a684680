//! Restricts `securityContext.runAsUser`, from v1.23.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-run-as-user",
    category: Category::PodSecurity(PssLevel::Restricted),
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "Containers do not ask for user 0",
    reason: "User 0 is root. A Pod with hostUsers: false is excused, because its root is an ordinary user on the \
             node.",
    remedy: "Set securityContext.runAsUser to a number other than 0, or remove it.",
    bad: example_pod!(
        "
      securityContext: {runAsUser: 0}"
    ),
    good: example_pod!(
        "
      securityContext: {runAsUser: 1000}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "runAsUser", restricted_since: Some(0), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if !scope.since(23) || scope.excuses_user_namespace() {
        return;
    }
    for context in scope.security_contexts().filter(|context| context.fields.run_as_user == Some(0)) {
        findings.push(context.finding(&RULE, &["runAsUser"], |path| {
            format!("Containers must not run as root user: {path} is set to 0")
        }));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("runAsUser=0", found.must_not_set("runAsUser=0"))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn zero_in_any_spelling_is_root() {
        assert_eq!(
            pod_security("pss-run-as-user", "Restricted", "securityContext: {runAsUser: 00}"),
            ["Containers must not run as root user: spec.securityContext.runAsUser is set to 0"]
        );
        assert_eq!(
            pod_security("pss-run-as-user", "Restricted", "hostUsers: false, securityContext: {runAsUser: 0}").len(),
            0
        );
    }
}
