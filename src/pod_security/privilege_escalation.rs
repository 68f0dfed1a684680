//! Restricts `securityContext.allowPrivilegeEscalation` of containers, from v1.8.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::PrivilegeEscalation,
        summary: "Processes cannot gain privileges",
        reason: "Unless this is switched off, a setuid program in the image turns an ordinary user into root. The \
                 default is on.",
        remedy: "Set securityContext.allowPrivilegeEscalation to false on the container.",
        bad: example_pod!(""),
        good: example_pod!(
            "
      securityContext: {allowPrivilegeEscalation: false}"
        ),
    },
    level: PssLevel::Restricted,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if !scope.since(8) || scope.excuses_windows() {
        return;
    }
    for setter in scope.container_setters().filter(|setter| setter.context.allow_privilege_escalation != Some(false)) {
        findings.push(setter.finding(&CHECK.explanation, &["allowPrivilegeEscalation"], |path| {
            ["Privilege escalation must be set to false under restricted policy (", path, ")"].concat()
        }));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn unset_violates_except_on_windows() {
        assert_eq!(
            pod_security("pss-privilege-escalation", "Restricted", "containers: [{name: a, securityContext: {}}]"),
            ["Privilege escalation must be set to false under restricted policy \
              (spec.containers[0].securityContext.allowPrivilegeEscalation)"]
        );
        assert_eq!(
            pod_security(
                "pss-privilege-escalation",
                "Restricted",
                "os: {name: windows}, containers: [{name: a, securityContext: {}}]"
            )
            .len(),
            0
        );
    }
}
