//! From a review to a group's answer.

use std::sync::Arc;
use std::time::Instant;

use admission::finding::Action;
use admission::{Admission, Chain, Context};
use kubewarden::GroupPolicy;

use super::Served;
use super::traces::Tracer;
use crate::webhook::State;
use crate::webhook::arena::with_arena;
use crate::webhook::body::Body;
use crate::webhook::metrics::GroupOutcome;
use crate::webhook::response::{BUDGET_FOR_FINDINGS, Details, Response};
use crate::webhook::review::{NotAReview, Review};

/// A review for a group. It owns its parts, so that it can move to another thread.
pub struct GroupReview {
    pub served: Arc<Served>,
    pub body: Body,
    /// The API server's `traceparent`.
    pub trace: Option<String>,
    pub deadline: Instant,
}

impl GroupReview {
    /// `None` where a member may have to wait, and `may_block` is false.
    pub fn answer(&self, state: &State, may_block: bool) -> Result<Option<Vec<u8>>, NotAReview> {
        let config = state.config.load();
        let host = state.groups.host.load();
        with_arena(|arena| {
            let review = Review::of(&self.body, arena)?;
            let Some((config, host)) = config.as_deref().zip(host.as_deref()) else {
                return Ok(Some(self.encode(&review, Admission::default())));
            };
            let objects = review.objects(config, arena);
            let context = Context {
                deadline: Some(self.deadline),
                may_block,
                ..Context::new(config, &state.cluster_state, arena)
            };
            let observer = &Tracer { review: &review, traceparent: self.trace.as_deref() };
            let policy = GroupPolicy { group: &self.served.group, host, observer };
            Ok(match Chain(&[&policy]).admit(&review.request(&objects, arena), &context) {
                Ok(admission) if admission.would_block => None,
                Ok(admission) => Some(self.encode(&review, admission)),
                Err(error) => Some(self.encode(&review, self.failure(&format!("after its mutation, {error}")))),
            })
        })
    }

    /// Refuses the review without asking any member.
    pub fn give_up(&self, reason: &str) -> Result<Vec<u8>, NotAReview> {
        with_arena(|arena| Ok(self.encode(&Review::of(&self.body, arena)?, self.failure(reason))))
    }

    fn failure(&self, reason: &str) -> Admission<'static> {
        let mut admission = Admission::default();
        self.served.group.fail(reason, &mut admission);
        admission
    }

    fn encode(&self, review: &Review, mut admission: Admission) -> Vec<u8> {
        let Served { group, counters, .. } = &*self.served;
        let mut response = Response::allow(review.uid);
        response.patch(&admission.patch);
        response.annotate(&admission);
        let Some(finding) = admission.findings.pop() else {
            counters.count(GroupOutcome::Allowed);
            return response.encode();
        };
        if finding.action == Action::Warn {
            counters.count(GroupOutcome::Allowed);
            response.warn([(finding.rule.name(), finding.message.as_str())].into_iter(), BUDGET_FOR_FINDINGS);
            return response.encode();
        }
        let is_denied = finding.action == Action::Deny;
        if finding.is_error() {
            tracing::warn!(group = group.key(), error = finding.message, "a policy group could not be evaluated");
            counters.count(GroupOutcome::Error);
        } else {
            counters.count(if is_denied { GroupOutcome::Denied } else { GroupOutcome::Monitored });
        }
        review.log(if is_denied { "denied" } else { "would be denied" }, &group.rule.name);
        if is_denied {
            let status = finding.status.unwrap_or_default();
            response.refuse(
                status.code,
                "",
                finding.message,
                Some(Details { causes: status.causes, ..Details::default() }),
            );
        }
        response.encode()
    }
}
