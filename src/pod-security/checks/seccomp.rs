//! Restricts `securityContext.seccompProfile.type`; before v1.19, the seccomp annotations.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::pod::Profile;

use crate::kubernetes_wording::{CheckFindings, Forbidden, joined, plural, quoted};
use crate::{Check, Scope};

pub const POD_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub const CONTAINER_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";

const BASELINE: &str = "Seccomp profile must not be explicitly set to Unconfined. Allowed values are: undefined/nil, \
                        RuntimeDefault, or Localhost";
const RESTRICTED: &str = r#"Seccomp profile must be "RuntimeDefault" or "Localhost" under restricted policy"#;

pub static RULE: Rule = Rule {
    name: "pss-seccomp",
    category: Category::PodSecurity(PssLevel::Baseline),
    // At Restricted this fails nearly every Pod that was not written for it.
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "System calls are filtered by a seccomp profile",
    reason: "A seccomp profile closes the rarely used system calls where most kernel exploits start. Baseline \
             forbids switching it off; Restricted requires one.",
    remedy: "Set securityContext.seccompProfile.type to RuntimeDefault, on the Pod or on each container.",
    bad: example_pod!(
        "
      securityContext: {seccompProfile: {type: Unconfined}}"
    ),
    good: example_pod!(
        "
  securityContext: {seccompProfile: {type: RuntimeDefault}}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "seccompProfile", restricted_since: Some(19), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let is_required = scope.restricted_since(19);
    if !scope.since(19) {
        return find_in_annotations(scope, findings);
    } else if is_required && scope.excuses_windows() {
        return;
    }
    let is_confined = |profile: &Profile| matches!(profile.kind, "RuntimeDefault" | "Localhost");
    let pod_is_confined = scope.pod.spec.security.seccomp.as_ref().is_some_and(is_confined);
    for context in scope.security_contexts() {
        let profile = context.fields.seccomp.as_ref();
        let may_be_unset = !is_required || pod_is_confined || context.container.is_none();
        if !profile.map_or(may_be_unset, is_confined) {
            let wording = if is_required { RESTRICTED } else { BASELINE };
            let finding =
                context.finding(&RULE, &["seccompProfile", "type"], |path| [wording, " (", path, ")"].concat());
            findings.push(Finding { value: profile.map(|profile| profile.kind.into()), ..finding });
        }
    }
}

fn find_in_annotations<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let by_name = scope.containers_by_name();
    for (key, value) in scope.pod.metadata.annotations.iter() {
        let container = key.strip_prefix(CONTAINER_ANNOTATION).and_then(|name| by_name.get(name).copied());
        let is_confined = matches!(value, "runtime/default" | "docker/default") || value.starts_with("localhost/");
        if (key == POD_ANNOTATION || container.is_some()) && !is_confined {
            let path = scope.pod.path(&["metadata", "annotations", key]);
            let message = format!("{BASELINE} ({path})");
            findings.push(Finding { container, ..Finding::new(&RULE, path, message).with_value(value) });
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let unconfined = found.with_value();
    let detail = if !found.scope.since(19) {
        format!("forbidden {} {}", plural("annotation", found.len()), joined(found.annotations()))
    } else if unconfined.is_empty() {
        format!(
            r#"pod or {} must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#,
            found.owners()
        )
    } else {
        unconfined.must_not_set(&format!("securityContext.seccompProfile.type to {}", quoted(unconfined.values())))
    };
    Forbidden::new("seccompProfile", detail)
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn restricted_needs_a_profile_on_the_pod_or_the_container() {
        assert_eq!(pod_security("pss-seccomp", "Baseline", "containers: [{name: a, securityContext: {}}]").len(), 0);
        assert_eq!(
            pod_security(
                "pss-seccomp",
                "Baseline",
                "containers: [{name: a, securityContext: {seccompProfile: {type: Unconfined}}}]"
            ),
            ["Seccomp profile must not be explicitly set to Unconfined. Allowed values are: undefined/nil, \
              RuntimeDefault, or Localhost (spec.containers[0].securityContext.seccompProfile.type)"]
        );
        assert_eq!(
            pod_security("pss-seccomp", "Restricted", "containers: [{name: a, securityContext: {}}]"),
            ["Seccomp profile must be \"RuntimeDefault\" or \"Localhost\" under restricted policy \
              (spec.containers[0].securityContext.seccompProfile.type)"]
        );
    }
}
