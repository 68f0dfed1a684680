//! The requests by which people recover from a bad change or look into one. Best practices never stand in their way.

use admission::finding::{Action, Finding};
use admission::{Environment, Origin, Question, Request};
use model::kind::Kind;

use crate::rules::anti_affinity;

/// Whether it is `kubectl rollout undo` or `kubectl debug --copy-to`. What is stored says so, and not the sender.
pub fn is_recovery(request: &Request, environment: &dyn Environment) -> bool {
    let object = request.object;
    let question = match request.old {
        Some(stored) => Question::has_revision(object, stored, request.namespace),
        // With no labels and no owner, a copy takes no traffic and is never replaced.
        None if request.kind == Kind::Pod
            && request.origin == Origin::Review
            && object.metadata.labels.is_empty()
            && object.metadata.owners.is_empty() =>
        {
            Some(Question::has_original(object, request.namespace))
        }
        None => None,
    };
    question.is_some_and(|question| environment.ask(&question) == Some(true))
}

/// Whether it is a denial that a recovery is spared. The workload's own labels are no part of a revision.
pub fn is_spared(finding: &Finding, request: &Request) -> bool {
    let is_in_template = request.object.pod().is_some_and(|pod| pod.relative(&finding.path).is_some());
    finding.action == Action::Deny
        && finding.rule.built_in().is_some_and(|rule| rule.is_best_practice())
        && (is_in_template || finding.rule.is(anti_affinity::SAFEGUARD.rule))
}
