//! Restricts `securityContext.allowPrivilegeEscalation` of containers, from v1.8.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-privilege-escalation",
    category: Category::PodSecurity(PssLevel::Restricted),
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "Processes cannot gain privileges",
    reason: "Unless this is switched off, a setuid program in the image turns an ordinary user into root. The \
             default is on.",
    remedy: "Set securityContext.allowPrivilegeEscalation to false on the container.",
    bad: example_pod!(""),
    good: example_pod!(
        "
      securityContext: {allowPrivilegeEscalation: false}"
    ),
};

pub static CHECK: Check =
    Check { rule: &RULE, id: "allowPrivilegeEscalation", restricted_since: Some(0), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if !scope.since(8) || scope.excuses_windows() {
        return;
    }
    for context in scope.container_contexts().filter(|context| context.fields.allow_privilege_escalation != Some(false))
    {
        findings.push(context.finding(&RULE, &["allowPrivilegeEscalation"], |path| {
            ["Privilege escalation must be set to false under restricted policy (", path, ")"].concat()
        }));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let detail = format!("{} must set securityContext.allowPrivilegeEscalation=false", found.owners());
    Forbidden::new("allowPrivilegeEscalation != false", detail)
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
