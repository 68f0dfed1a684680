//! Restricts `securityContext.privileged` of containers.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::Privileged,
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
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for setter in scope.container_setters().filter(|setter| setter.context.privileged) {
        let role = setter.container.map_or("", |container| container.role.adjective());
        findings.push(setter.finding(&CHECK.explanation, &["privileged"], |path| {
            format!("Privileged {role}containers are disallowed: {path} is set to true")
        }));
    }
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
