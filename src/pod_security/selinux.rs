//! Restricts `securityContext.seLinuxOptions`.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::SeLinux,
        summary: "SELinux options stay within the container types",
        reason: "Another SELinux type, user or role takes a container out of the policy that separates it from its \
                 node.",
        remedy: "Remove seLinuxOptions.user and .role, and use one of the container types or none.",
        bad: example_pod!(
            "
      securityContext: {seLinuxOptions: {type: spc_t}}"
        ),
        good: example_pod!(
            "
      securityContext: {seLinuxOptions: {type: container_t}}"
        ),
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for setter in scope.setters() {
        let options = &setter.context.selinux;
        let is_allowed_type = matches!(options.kind, "" | "container_t" | "container_init_t" | "container_kvm_t")
            || (options.kind == "container_engine_t" && scope.since(31));
        let types = "one of: undefined/empty, container_t, container_init_t, container_kvm_t, or container_engine_t";
        for (field, value, is_allowed, expected) in [
            ("type", options.kind, is_allowed_type, types),
            ("user", options.user, options.user.is_empty(), "undefined/empty"),
            ("role", options.role, options.role.is_empty(), "undefined/empty"),
        ] {
            if !is_allowed {
                let finding = setter.finding(&CHECK.explanation, &["seLinuxOptions", field], |path| {
                    format!("SELinux {field} must be {expected} ({path} is {value})")
                });
                findings.push(finding.with_value(value));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn type_user_and_role_are_separate_findings() {
        assert_eq!(
            pod_security("pss-selinux", "Baseline", "securityContext: {seLinuxOptions: {type: a, user: b, level: s0}}"),
            [
                "SELinux type must be one of: undefined/empty, container_t, container_init_t, container_kvm_t, or \
                 container_engine_t (spec.securityContext.seLinuxOptions.type is a)",
                "SELinux user must be undefined/empty (spec.securityContext.seLinuxOptions.user is b)"
            ]
        );
    }
}
