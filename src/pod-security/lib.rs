//! The Pod Security Standards, and Pod Security Admission as a policy.
//!
//! Each check exists once, for every version. The safeguards report its findings in AKS's words, and Pod Security
//! Admission reports the same findings in Kubernetes' words.

mod checks;
mod kubernetes_wording;
pub mod label_change;
pub mod plugin;
mod scope;
#[cfg(test)]
mod testing;

use admission::finding::Finding;
use admission::rule::Rule;

pub use crate::checks::CHECKS;
use crate::checks::{apparmor, seccomp};
use crate::kubernetes_wording::{CheckFindings, Forbidden};
pub use crate::kubernetes_wording::{Violation, violation};
pub use crate::scope::Scope;

pub struct Check {
    pub rule: &'static Rule,
    /// Kubernetes' name for it, by which its messages are sorted.
    id: &'static str,
    /// The minor version from which Kubernetes counts it among the restricted checks.
    restricted_since: Option<u32>,
    find: for<'a> fn(&Scope<'_, 'a>, &mut Vec<Finding<'a>>),
    /// Words the findings as Kubernetes does.
    describe: fn(&CheckFindings) -> Forbidden,
}

impl Check {
    /// Adds nothing at a level that does not have this check.
    pub fn run<'a>(&self, scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
        if self.rule.pss_level() > Some(scope.level) {
            return;
        }
        let earlier = findings.len();
        (self.find)(scope, findings);
        // Kubernetes knows nothing of Istio, so its own warnings about a template include the placeholder.
        if scope.as_pod {
            findings.extract_if(earlier.., |finding| finding.awaits_injection(scope.pod)).for_each(drop);
        }
    }
}

/// The annotations that choose a seccomp or an AppArmor profile.
pub fn is_profile_annotation(key: &str) -> bool {
    key == seccomp::POD_ANNOTATION
        || key.starts_with(seccomp::CONTAINER_ANNOTATION)
        || key.starts_with(apparmor::ANNOTATION)
}
