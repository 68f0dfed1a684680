//! Random values for each field of the configuration that bears on a verdict.

use serde_json::{Value, json};

use super::some_of;
use crate::support::Random;

pub const FIELDS: [&str; 15] = [
    "level",
    "podSecurityStandardsLevel",
    "podSecurityStandardsVersion",
    "excludedNamespaces",
    "systemExcludedNamespaces",
    "warnNamespaces",
    "allowedImages",
    "rules",
    "exemptions",
    "allowExistingViolations",
    "resources",
    "allowedUsers",
    "allowedGroups",
    "podSecurityAdmission",
    "failurePolicy",
];

const SECURITY_RULES: [&str; 6] =
    ["allowed-images", "pss-privileged", "pss-host-namespaces", "pss-host-path", "pss-capabilities", "pss-seccomp"];
const BEST_PRACTICES: [&str; 6] =
    ["probes", "resource-requests", "anti-affinity", "latest-tag", "reserved-labels", "unique-selectors"];
const CLUSTER_RULES: [&str; 3] = ["csi-storage-class", "node-edits", "reserved-taints"];

pub fn configuration(random: &mut Random, namespaces: &[&str]) -> Value {
    let mut spec = json!({"auditInterval": "0"});
    for field in FIELDS {
        spec[field] = value_for(random, field, namespaces);
    }
    spec
}

pub fn value_for(random: &mut Random, field: &str, namespaces: &[&str]) -> Value {
    let choices = match field {
        "level" => json!(["Enforce", "Enforce", "Warn"]),
        "podSecurityStandardsLevel" => json!(["Privileged", "Baseline", "Baseline", "Restricted"]),
        "podSecurityStandardsVersion" => json!(["latest", "v1.18", "v1.24", "v1.34"]),
        "allowedImages" => json!([
            [],
            [],
            ["localhost:5000"],
            ["localhost:5000/idle:1.*", "nginx"],
            ["localhost:5000", "quay.io/team"]
        ]),
        "allowExistingViolations" => json!([false, true]),
        "resources" => {
            json!([{}, {"defaults": {"cpu": "250m", "memory": "256Mi"}}, {"minimums": {"cpu": "200m", "memory": "32Mi"}}])
        }
        "allowedUsers" => json!([[], ["deploy-*"]]),
        "allowedGroups" => json!([[], ["platform"]]),
        "failurePolicy" => json!(["Ignore", "Fail"]),
        "excludedNamespaces" | "systemExcludedNamespaces" | "warnNamespaces" => return patterns(random, namespaces),
        "rules" => return rule_levels(random),
        "exemptions" => return (0..random.below(5)).map(|_| exemption(random, namespaces)).collect(),
        "podSecurityAdmission" => return pod_security_admission(random, namespaces),
        _ => panic!("there is no field {field}"),
    };
    random.pick(choices.as_array().unwrap())
}

/// A name, or a glob that matches it and perhaps a neighbour.
fn pattern(random: &mut Random, name: &str) -> String {
    if random.one_in(3) { format!("{}*", &name[..name.len() - 1]) } else { name.into() }
}

fn patterns(random: &mut Random, namespaces: &[&str]) -> Value {
    let mut patterns: Vec<String> = some_of(random, 8, namespaces).iter().map(|name| pattern(random, name)).collect();
    patterns.dedup();
    patterns.into()
}

fn rule_levels(random: &mut Random) -> Value {
    let mut levels = json!({});
    for rule in some_of(random, 4, &[&SECURITY_RULES[..], &BEST_PRACTICES, &CLUSTER_RULES].concat()) {
        levels[rule] = random.pick(&["Warn", "Enforce", "Disabled"]).into();
    }
    levels
}

fn exemption(random: &mut Random, namespaces: &[&str]) -> Value {
    if random.one_in(6) {
        return json!({"rules": [random.pick(&CLUSTER_RULES)], "reason": "A test."});
    }
    let mut rules = some_of(random, 2, &BEST_PRACTICES);
    rules.extend(some_of(random, 2, &SECURITY_RULES[1..]));
    rules.push(SECURITY_RULES[0]);
    let name = random.pick(namespaces);
    let namespace = if random.one_in(3) { "diff-*".into() } else { pattern(random, name) };
    let mut exemption = json!({"rules": rules, "namespace": namespace, "reason": "A test."});
    match random.below(7) {
        0 => exemption["labels"] = json!({"team": "data"}),
        1 => exemption["container"] = "web".into(),
        2 => exemption["image"] = "localhost:5000/*".into(),
        3 => exemption["expires"] = "2020-01-01".into(),
        4 => exemption["expires"] = "2999-01-01".into(),
        _ => {}
    }
    exemption
}

fn pod_security_admission(random: &mut Random, namespaces: &[&str]) -> Value {
    let defaults = json!([{}, {}, {"enforce": "baseline"}, {"warn": "restricted"},
        {"enforce": "baseline", "warn": "baseline", "audit": "restricted"},
        {"enforce": "restricted", "enforce-version": "v1.18"}]);
    let users = ["alice", "system:serviceaccount:kube-system:job-controller"];
    json!({
        "defaults": random.pick(defaults.as_array().unwrap()),
        "exemptions": {"namespaces": some_of(random, 4, namespaces), "usernames": some_of(random, 4, &users)},
    })
}
