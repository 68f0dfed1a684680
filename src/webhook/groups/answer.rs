//! From a review to a group's answer.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Served, traces};
use crate::groups::{Decision, GroupMode, Input, Outcome, Run, Standing};
use crate::webhook::State;
use crate::webhook::arena::with_arena;
use crate::webhook::body::Body;
use crate::webhook::metrics::GroupOutcome;
use crate::webhook::response::{Details, Response};
use crate::webhook::review::Review;

const REJECTED: u16 = 400;
const FAILED: u16 = 500;

pub struct Question {
    pub served: Arc<Served>,
    pub body: Body,
    /// The API server's `traceparent`.
    pub trace: Option<String>,
    pub deadline: Instant,
    pub run: Run,
}

impl Question {
    /// `None` where a slow member is next. The error is for a body that is no review.
    pub fn answer(&mut self, state: &State, may_be_slow: bool) -> Option<Result<Vec<u8>, String>> {
        let mut run = std::mem::take(&mut self.run);
        let answer = with_arena(|arena| {
            let review = match Review::of(&self.body, arena) {
                Ok(review) => review,
                Err(reason) => return Some(Err(reason)),
            };
            let mut response = Response::allow(review.uid);
            match &review.error {
                // Padding must not be a way past a group that fails open.
                Some(reason) => {
                    let message =
                        format!("the policy group {} cannot read this object: {reason}", self.served.group.name);
                    self.refuse(&review, &mut response, FAILED, message, &run);
                }
                None => {
                    let decision = self.evaluate(state, &review, &mut run, may_be_slow, arena)?;
                    traces::record(&self.served.group, &run, decision, &review, self.trace.as_deref());
                    self.word(decision, &run, &review, &mut response);
                }
            }
            Some(Ok(response.encode()))
        });
        self.run = run;
        answer
    }

    pub fn give_up(&self, reason: &str) -> Result<Vec<u8>, String> {
        with_arena(|arena| {
            let review = Review::of(&self.body, arena)?;
            let mut response = Response::allow(review.uid);
            let message = format!("the policy group {} could not be evaluated ({reason})", self.served.group.name);
            self.fail(&review, &mut response, message, &self.run);
            Ok(response.encode())
        })
    }

    fn evaluate(
        &self,
        state: &State,
        review: &Review,
        run: &mut Run,
        may_be_slow: bool,
        arena: &Bump,
    ) -> Option<Decision> {
        #[derive(Deserialize)]
        struct Whole<'w> {
            #[serde(borrow)]
            request: &'w RawValue,
        }
        let (policy, host) = (state.policy.load(), state.groups.host.load());
        let Some((policy, host)) = policy.as_deref().zip(host.as_deref()) else { return Some(Decision::Accepted) };
        let objects = (!review.object.is_null()).then(|| review.objects(policy, arena)).transpose();
        let (objects, json) = (objects.as_ref().map(Option::as_ref).map_err(String::as_str), OnceCell::new());
        let whole = || serde_json::from_slice::<Whole>(self.body.bytes()).map_or("null", |whole| whole.request.get());
        let input = Input {
            node: review.object,
            object: objects.map(|objects| objects.map(|(object, _)| object)),
            old: objects.ok().flatten().and_then(|(_, old)| old.as_ref()),
            namespace: review.namespace,
            sender: policy.senders.classify(review.username(), review.groups()),
            request_json: &|| json.get_or_init(whole),
            policy,
            facts: &state.facts,
            host,
            deadline: Some(self.deadline),
        };
        self.served.group.evaluate(&input, run, may_be_slow)
    }

    fn word(&self, decision: Decision, run: &Run, review: &Review, response: &mut Response) {
        let (group, counters) = (&self.served.group, &self.served.counters);
        let alone = run.0.first().filter(|_| matches!(group.standing, Standing::Alone { .. }));
        match (decision, alone.map(|step| &step.outcome)) {
            (Decision::Accepted, _) => counters.count(GroupOutcome::Allowed),
            (Decision::Undecided, _) => self.fail(review, response, group.explain(decision, run), run),
            (_, Some(Outcome::Mutated(object))) if group.standing == (Standing::Alone { may_mutate: true }) => {
                if group.spec.mode == GroupMode::Protect {
                    response.patch(&json_patch::diff(&review.object.to_json(), object).0);
                }
                counters.count(GroupOutcome::Allowed);
            }
            (_, Some(Outcome::Mutated(_))) => {
                let message = format!("the policy {} changes the request, but allowedToMutate is not set", group.name);
                self.refuse(review, response, REJECTED, message, &Run::default());
            }
            (_, Some(Outcome::Rejected(rejection))) => {
                let message = group.spec.message.clone().unwrap_or_else(|| rejection.message.clone());
                self.refuse(review, response, rejection.code.unwrap_or(REJECTED), message, run);
            }
            (Decision::Rejected, _) => self.refuse(review, response, REJECTED, group.explain(decision, run), run),
        }
    }

    fn fail(&self, review: &Review, response: &mut Response, message: String, run: &Run) {
        let group = &self.served.group;
        tracing::warn!(group = group.key(), error = message, "a policy group could not be evaluated");
        // The sender can cause a member's error, so failurePolicy covers only a webhook that does not answer.
        self.refuse(review, response, FAILED, message, run);
    }

    fn refuse(&self, review: &Review, response: &mut Response, code: u16, message: String, run: &Run) {
        let (group, is_monitor) = (&self.served.group, self.served.group.spec.mode == GroupMode::Monitor);
        self.served.counters.count(match is_monitor {
            _ if code == FAILED => GroupOutcome::Error,
            true => GroupOutcome::Monitored,
            false => GroupOutcome::Denied,
        });
        review.log(if is_monitor { "would be denied" } else { "denied" }, &group.rule_name());
        if is_monitor {
            response.annotate("would-be-denied", message);
        } else {
            response.refuse(code, "", message, Some(Details { causes: group.causes(run), ..Details::default() }));
        }
    }
}
