//! Restricts `securityContext.windowsOptions.hostProcess`.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-host-process",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "No Windows container runs as a host process",
    reason: "A HostProcess container is the Windows form of a privileged one: it runs directly on the node.",
    remedy: "Set securityContext.windowsOptions.hostProcess to false, or remove it.",
    bad: example_pod!(
        "
      securityContext: {windowsOptions: {hostProcess: true}}"
    ),
    good: example_pod!(""),
};

pub static CHECK: Check = Check { rule: &RULE, id: "windowsHostProcess", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for context in scope.security_contexts().filter(|context| context.fields.windows.host_process) {
        findings.push(context.finding(&RULE, &["windowsOptions", "hostProcess"], |path| {
            format!("Host processes are disallowed: {path} is set to true")
        }));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("hostProcess", found.must_not_set("securityContext.windowsOptions.hostProcess=true"))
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
