//! Restricts `securityContext.appArmorProfile.type` and the AppArmor annotations.

use std::collections::HashSet;

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, joined, plural, quoted};
use crate::{Check, Scope};

pub const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub static RULE: Rule = Rule {
    name: "pss-apparmor",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "AppArmor is not switched off",
    reason: "The runtime's AppArmor profile blocks writes to kernel interfaces that a container could use to \
             reach its node.",
    remedy: "Remove the AppArmor setting, or use RuntimeDefault or Localhost.",
    bad: example_pod!(
        "
      securityContext: {appArmorProfile: {type: Unconfined}}"
    ),
    good: example_pod!(
        "
      securityContext: {appArmorProfile: {type: RuntimeDefault}}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "appArmorProfile", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for context in scope.security_contexts() {
        let Some(kind) = context.fields.apparmor.as_ref().map(|profile| profile.kind) else { continue };
        if !matches!(kind, "RuntimeDefault" | "Localhost") {
            let finding = context.finding(&RULE, &["appArmorProfile", "type"], |path| {
                format!(
                    "AppArmor profile type must be one of: undefined/nil, RuntimeDefault, or Localhost ({path} is \
                     {kind})"
                )
            });
            findings.push(finding.with_value(kind));
        }
    }
    let by_name = scope.containers_by_name();
    for (key, value) in scope.pod.metadata.annotations.iter() {
        let Some(name) = key.strip_prefix(ANNOTATION) else { continue };
        if !matches!(value, "" | "runtime/default") && !value.starts_with("localhost/") {
            let path = scope.pod.path(&["metadata", "annotations", key]);
            let message = format!(
                "AppArmor annotation values must be undefined/nil, runtime/default, or localhost/* ({path} is {value})"
            );
            let container = by_name.get(name).copied();
            findings.push(Finding { container, ..Finding::new(&RULE, path, message).with_value(value) });
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let scope = found.scope;
    let pod = found.scope.pod;
    let is_annotation = |finding: &Finding| finding.path.passes_through("annotations");
    let annotations = found.only(is_annotation);
    if scope.server_minor.is_some_and(|minor| minor < 30) {
        let reason = if annotations.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" };
        return Forbidden::new(reason, joined(annotations.annotations()));
    }
    let fields = found.only(|finding| !is_annotation(finding));

    // The API server copies a new Linux Pod's annotation into its container, unless a field already says the same.
    let pod_is_unconfined = pod.spec.security.apparmor.as_ref().is_some_and(|profile| profile.kind == "Unconfined");
    let copies_annotations = scope.as_pod && pod.spec.os.name != "windows" && !pod_is_unconfined;
    let without_profile: HashSet<&str> =
        pod.containers().filter(|it| it.security.apparmor.is_none()).map(|it| it.name).collect();
    let is_copied = |finding: &Finding| {
        copies_annotations
            && finding.value.as_deref() == Some("unconfined")
            && finding.container.is_some_and(|container| without_profile.contains(container.name))
    };

    let mut types = fields.values();
    if annotations.iter().any(is_copied) {
        types.insert("Unconfined");
    }
    let values: Vec<String> = types.into_iter().map(String::from).chain(annotations.annotations()).collect();
    let with_field = found.only(|finding| !is_annotation(finding) || is_copied(finding));
    let mut owners = Vec::new();
    if !with_field.is_empty() {
        owners.push(with_field.owners());
    }
    if !annotations.is_empty() {
        owners.push(plural("annotation", annotations.len()));
    }
    let reason = if values.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" };
    Forbidden::new(reason, format!("{} must not set AppArmor profile type to {}", owners.join(" and "), quoted(values)))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn the_pod_sets_it_too() {
        assert_eq!(
            pod_security("pss-apparmor", "Baseline", "securityContext: {appArmorProfile: {type: Unconfined}}"),
            ["AppArmor profile type must be one of: undefined/nil, RuntimeDefault, or Localhost \
              (spec.securityContext.appArmorProfile.type is Unconfined)"]
        );
    }
}
