//! Restricts `securityContext.runAsUser`, from v1.23.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::RunAsUser,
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
    },
    level: PssLevel::Restricted,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if !scope.since(23) || scope.excuses_user_namespace() {
        return;
    }
    for setter in scope.setters().filter(|setter| setter.context.run_as_user == Some(0)) {
        findings.push(setter.finding(&CHECK.explanation, &["runAsUser"], |path| {
            format!("Containers must not run as root user: {path} is set to 0")
        }));
    }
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
