//! Restricts `securityContext.seLinuxOptions`.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, named};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-selinux",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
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
};

pub static CHECK: Check = Check { rule: &RULE, id: "seLinuxOptions", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for context in scope.security_contexts() {
        let options = &context.fields.selinux;
        let is_allowed_type = matches!(options.kind, "" | "container_t" | "container_init_t" | "container_kvm_t")
            || (options.kind == "container_engine_t" && scope.since(31));
        let types = "one of: undefined/empty, container_t, container_init_t, container_kvm_t, or container_engine_t";
        for (field, value, is_allowed, expected) in [
            ("type", options.kind, is_allowed_type, types),
            ("user", options.user, options.user.is_empty(), "undefined/empty"),
            ("role", options.role, options.role.is_empty(), "undefined/empty"),
        ] {
            if !is_allowed {
                let finding = context.finding(&RULE, &["seLinuxOptions", field], |path| {
                    format!("SELinux {field} must be {expected} ({path} is {value})")
                });
                findings.push(finding.with_value(value));
            }
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let about = |field: &str| found.only(|finding| finding.path.last_key() == field);
    let mut faults = Vec::new();
    if !about("type").is_empty() {
        faults.push(named("type", Vec::from_iter(about("type").values())));
    }
    for field in ["user", "role"] {
        if !about(field).is_empty() {
            faults.push(format!("{field} may not be set"));
        }
    }
    let detail = format!("{} set forbidden securityContext.seLinuxOptions: {}", found.owners(), faults.join("; "));
    Forbidden::new("seLinuxOptions", detail)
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
