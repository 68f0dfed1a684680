//! Restricts `securityContext.appArmorProfile.type` and the AppArmor annotations.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::AppArmor,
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
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for setter in scope.setters() {
        let Some(kind) = setter.context.apparmor.as_ref().map(|profile| profile.kind) else { continue };
        if !matches!(kind, "RuntimeDefault" | "Localhost") {
            let finding = setter.finding(&CHECK.explanation, &["appArmorProfile", "type"], |path| {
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
            findings.push(Finding { container, ..Finding::new(&CHECK.explanation, path, message).with_value(value) });
        }
    }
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
