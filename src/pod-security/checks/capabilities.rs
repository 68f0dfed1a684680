//! Restricts `securityContext.capabilities.add` and `.drop` of containers.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, quoted};
use crate::{Check, Scope};

const BASELINE: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

pub static RULE: Rule = Rule {
    name: "pss-capabilities",
    category: Category::PodSecurity(PssLevel::Baseline),
    // At Restricted this fails nearly every Pod that was not written for it.
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "Containers get no extra Linux capabilities",
    reason: "Capabilities such as SYS_ADMIN and NET_ADMIN are pieces of root's power over the node. Baseline \
             allows only those that runtimes grant by default. Restricted requires dropping ALL, and allows \
             adding back only NET_BIND_SERVICE.",
    remedy: "Remove the capability from securityContext.capabilities.add.",
    bad: example_pod!(
        "
      securityContext: {capabilities: {add: [SYS_ADMIN]}}"
    ),
    good: example_pod!(
        "
      securityContext: {capabilities: {drop: [ALL]}}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "capabilities", restricted_since: Some(22), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let is_restricted = scope.restricted_since(22);
    if is_restricted && scope.excuses_windows() {
        return;
    }
    let allowed: &[&str] = if is_restricted { &["NET_BIND_SERVICE"] } else { &BASELINE };
    for context in scope.container_contexts() {
        let capabilities = &context.fields.capabilities;
        if is_restricted && !capabilities.drop.contains(&"ALL") {
            let finding = context.finding(&RULE, &["capabilities", "drop"], |path| {
                ["All containers must drop ALL capabilities under restricted policy (", path, ")"].concat()
            });
            findings.push(finding.with_remedy("Set securityContext.capabilities.drop to [ALL] on the container."));
        }
        for (index, name) in capabilities.add.iter().enumerate().filter(|(_, name)| !allowed.contains(name)) {
            let path = context.path(&["capabilities", "add"]).index(index);
            let finding = context.finding_at(&RULE, path, |path| {
                if is_restricted {
                    format!(
                        "Only NET_BIND_SERVICE may be added to capabilities under restricted policy ({path} is {name})"
                    )
                } else {
                    format!("Disallowed capabilities detected: {path} is {name}")
                }
            });
            findings.push(finding.with_value(*name));
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let adding = found.with_value();
    let not_dropping = found.without_value();
    let mut details = Vec::new();
    if !not_dropping.is_empty() {
        details.push(format!(r#"{} must set securityContext.capabilities.drop=["ALL"]"#, not_dropping.owners()));
    }
    if !adding.is_empty() {
        let added = quoted(adding.values());
        details.push(format!("{} must not include {added} in securityContext.capabilities.add", adding.owners()));
    }
    let is_restricted = found.scope.restricted_since(22);
    let reason = if is_restricted { "unrestricted capabilities" } else { "non-default capabilities" };
    Forbidden::new(reason, details.join("; "))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn restricted_replaces_baseline() {
        assert_eq!(
            pod_security(
                "pss-capabilities",
                "Baseline",
                "containers: [{name: a, securityContext: {capabilities: {add: [KILL, NET_RAW]}}}]"
            ),
            ["Disallowed capabilities detected: spec.containers[0].securityContext.capabilities.add[1] is NET_RAW"]
        );
        assert_eq!(
            pod_security(
                "pss-capabilities",
                "Restricted",
                "containers: [{name: a, securityContext: {capabilities: {add: [KILL]}}}]"
            ),
            [
                "All containers must drop ALL capabilities under restricted policy \
                 (spec.containers[0].securityContext.capabilities.drop)",
                "Only NET_BIND_SERVICE may be added to capabilities under restricted policy \
                 (spec.containers[0].securityContext.capabilities.add[0] is KILL)"
            ]
        );
    }
}
