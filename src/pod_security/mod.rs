//! The Pod Security Standards. Each check exists once, for every version, and words its findings as AKS does.

mod apparmor;
mod capabilities;
mod host_namespaces;
mod host_path;
mod host_ports;
mod host_probes;
mod host_process;
mod kubernetes_wording;
mod privilege_escalation;
mod privileged;
mod proc_mount;
mod run_as_non_root;
mod run_as_user;
mod scope;
mod seccomp;
mod selinux;
mod sysctls;
mod volume_types;

pub use kubernetes_wording::{Violation, violation};
pub use scope::Scope;

use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule};

pub struct Check {
    pub explanation: Explanation,
    /// The least strict level that has it.
    pub level: PssLevel,
    find: for<'a> fn(&Scope<'_, 'a>, &mut Vec<Finding<'a>>),
}

pub static ALL: [&Check; 16] = [
    &apparmor::CHECK,
    &capabilities::CHECK,
    &host_namespaces::CHECK,
    &host_path::CHECK,
    &host_ports::CHECK,
    &host_probes::CHECK,
    &privileged::CHECK,
    &proc_mount::CHECK,
    &selinux::CHECK,
    &seccomp::CHECK,
    &sysctls::CHECK,
    &host_process::CHECK,
    &privilege_escalation::CHECK,
    &volume_types::CHECK,
    &run_as_non_root::CHECK,
    &run_as_user::CHECK,
];

pub fn check<'a>(scope: &Scope<'_, 'a>, is_wanted: impl Fn(Rule) -> bool, findings: &mut Vec<Finding<'a>>) {
    for check in ALL.iter().filter(|check| check.level <= scope.level && is_wanted(check.explanation.rule)) {
        (check.find)(scope, findings);
    }
}

/// The least strict level that has this check. `None` for any other rule.
pub fn level_of(rule: Rule) -> Option<PssLevel> {
    ALL.iter().find(|check| check.explanation.rule == rule).map(|check| check.level)
}

/// The annotations that choose a seccomp or an AppArmor profile.
pub fn is_profile_annotation(key: &str) -> bool {
    key == seccomp::POD_ANNOTATION
        || key.starts_with(seccomp::CONTAINER_ANNOTATION)
        || key.starts_with(apparmor::ANNOTATION)
}
