//! Restricts `securityContext.privileged` of containers.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-privileged",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "No container is privileged",
    reason: "A privileged container has every capability and every device of its node. It is root on that machine.",
    remedy: "Set securityContext.privileged to false, or remove it.",
    bad: example_pod!(
        "
      securityContext: {privileged: true}"
    ),
    good: example_pod!(
        "
      securityContext: {privileged: false}"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "privileged", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for context in scope.container_contexts().filter(|context| context.fields.privileged) {
        let container_type = context.container.map_or("", |container| container.container_type.adjective());
        findings.push(context.finding(&RULE, &["privileged"], |path| {
            format!("Privileged {container_type}containers are disallowed: {path} is set to true")
        }));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("privileged", found.must_not_set("securityContext.privileged=true"))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn the_kind_of_container_is_named() {
        assert_eq!(
            pod_security("pss-privileged", "Baseline", "containers: [{name: a, securityContext: {privileged: yes}}]"),
            ["Privileged containers are disallowed: spec.containers[0].securityContext.privileged is set to true"]
        );
        assert_eq!(
            pod_security(
                "pss-privileged",
                "Baseline",
                "initContainers: [{name: a, securityContext: {privileged: true}}]"
            ),
            ["Privileged init containers are disallowed: spec.initContainers[0].securityContext.privileged is set to \
              true"]
        );
    }
}
