//! Restricts `securityContext.windowsOptions.hostProcess`.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::HostProcess,
        summary: "No Windows container runs as a host process",
        reason: "A HostProcess container is the Windows form of a privileged one: it runs directly on the node.",
        remedy: "Set securityContext.windowsOptions.hostProcess to false, or remove it.",
        bad: example_pod!(
            "
      securityContext: {windowsOptions: {hostProcess: true}}"
        ),
        good: example_pod!(""),
    },
    level: PssLevel::Baseline,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for setter in scope.setters().filter(|setter| setter.context.windows.host_process) {
        findings.push(setter.finding(&CHECK.explanation, &["windowsOptions", "hostProcess"], |path| {
            format!("Host processes are disallowed: {path} is set to true")
        }));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn the_pod_sets_it_too() {
        assert_eq!(
            pod_security("pss-host-process", "Baseline", "securityContext: {windowsOptions: {hostProcess: true}}"),
            ["Host processes are disallowed: spec.securityContext.windowsOptions.hostProcess is set to true"]
        );
    }
}
