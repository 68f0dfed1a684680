//! The configuration, checked against the real list of rules.

use admission::config::RuleLevel;
use serde_json::{Value, json};

fn error(spec: Value) -> String {
    crate::configuration(spec.as_object().unwrap()).unwrap_err().to_string()
}

#[test]
fn mistakes_name_their_field_and_their_cure() {
    for (spec, expected) in [
        (json!({"excludedNamespace": []}), r#"no field "excludedNamespace". Did you mean "excludedNamespaces"?"#),
        (json!({"level": "enforce"}), r#"spec.level: must be Warn or Enforce, not "enforce""#),
        (json!({"rules": {"latest": "Warn"}}), r#"Did you mean "latest-tag"?"#),
        (json!({"excludedNamespaces": ["a') || true"]}), "is not a namespace name"),
        (json!({"exemptions": [{"rules": ["probes"], "reason": "x"}]}), "exemptions[0].namespace: probes needs a"),
        (json!({"exemptions": [{"rules": ["probes"], "namespace": "a"}]}), "missing field `reason`"),
        (json!({"exemptions": [{"rules": [], "reason": "x", "expires": "30/06/2027"}]}), "is not a date"),
        (json!({"resources": {"defaults": {"cpu": "1"}, "minimums": {"cpu": 2}}}), "1 is below the minimum, 2"),
        (json!({"resources": {"defaults": {"memory": "2GB"}}}), "resources.defaults.memory: must be a quantity"),
        (json!({"mode": "Automatic", "level": "Warn"}), "Automatic mode does not allow Warn"),
        (json!({"mode": "Automatic", "rules": {"probes": "Disabled"}}), "does not allow a weakened rule"),
    ] {
        assert!(error(spec.clone()).contains(expected), "{}", error(spec));
    }
}

#[test]
fn namespaces_get_their_ceilings() {
    let spec = json!({"excludedNamespaces": ["preview-*", "pr-?-x"], "warnNamespaces": ["staging"]});
    let config = crate::configuration(spec.as_object().unwrap()).unwrap();
    let ceilings =
        ["kube-system", "preview-1", "pr-1-x", "staging", "pr-12-x", ""].map(|name| config.strictest_level_in(name));
    use RuleLevel::*;
    assert_eq!(ceilings, [Disabled, Disabled, Disabled, Warn, Enforce, Enforce]);
}

#[test]
fn a_misspelt_rule_gets_a_suggestion() {
    assert!(error(json!({"rules": {"probe": "Warn"}})).contains("Did you mean \"probes\"?"));
    assert!(error(json!({"rules": {"privileged": "Warn"}})).contains("Did you mean \"pss-privileged\"?"));
}

#[test]
fn no_two_rules_share_a_name() {
    let names: std::collections::HashSet<&str> = crate::all_rules().iter().map(|rule| rule.name).collect();
    assert_eq!(names.len(), crate::all_rules().len());
}
