//! Whether a change of configuration needs a preview.

use super::{Policy, RuleLevel};
use crate::model::rule::Rule;

impl Policy {
    /// Pod Security defaults hold whatever the level is.
    pub fn changes_admission_defaults(&self, previous: Option<&Self>) -> bool {
        let before =
            previous.filter(|previous| !previous.spec.suspended).map(|previous| &previous.spec.pod_security_admission);
        !self.spec.suspended
            && !self.admission_defaults.are_privileged()
            && before != Some(&self.spec.pod_security_admission)
    }

    /// True unless this is sure to deny and mutate nothing that `previous` let through.
    pub fn may_be_stricter_than(&self, previous: Option<&Self>) -> bool {
        if self.changes_admission_defaults(previous) {
            return true;
        } else if !self.enforces_any(|_| true) {
            return false;
        }
        let Some(previous) = previous.filter(|previous| !previous.spec.suspended) else { return true };
        let (new, old) = (&self.spec, &previous.spec);
        let narrows_images = old.allowed_images.is_empty() || drops(&old.allowed_images, &new.allowed_images);
        self.enforces_any(|rule: Rule| previous.rule_level(rule) != RuleLevel::Enforce)
            || new.pss_level() > old.pss_level()
            || new.pod_security_standards_version != old.pod_security_standards_version
            || new.resources != old.resources
            || (narrows_images && !new.allowed_images.is_empty())
            || drops(&old.exclusions().collect::<Vec<&str>>(), &new.exclusions().collect::<Vec<&str>>())
            || drops(&old.warn_namespaces, &new.warn_namespaces)
            || drops(&old.exemptions, &new.exemptions)
            || drops(&new.workload_kinds, &old.workload_kinds)
    }
}

fn drops<T: PartialEq>(before: &[T], after: &[T]) -> bool {
    before.iter().any(|item| !after.contains(item))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_tightening_needs_a_preview() {
        let policy = |fields: &str| Policy::from_fields(yaml(&format!("{{{fields}}}")).as_object().unwrap()).unwrap();
        for (looser, stricter) in [
            ("level: Warn", "level: Enforce"),
            ("level: Warn", "level: Warn, rules: {probes: Enforce}"),
            ("", "podSecurityStandardsLevel: Baseline"),
            ("", "allowedImages: [a.io]"),
            ("allowedImages: [a.io, b.io]", "allowedImages: [a.io]"),
            ("excludedNamespaces: [a]", ""),
            ("warnNamespaces: [a]", ""),
            ("exemptions: [{rules: [probes], reason: a, namespace: a}]", ""),
            ("suspended: true", ""),
        ] {
            assert!(policy(stricter).may_be_stricter_than(Some(&policy(looser))), "{looser} to {stricter}");
            assert!(!policy(looser).may_be_stricter_than(Some(&policy(stricter))), "{stricter} to {looser}");
        }
    }
}
