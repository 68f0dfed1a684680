//! From the bytes of a review to the bytes of its answer.

use std::time::Instant;

use bumpalo::Bump;

use super::State;
use super::arena::with_arena;
use super::body::Body;
use super::pod_security::{Fetched, Need, PodSecurity};
use super::response::Response;
use super::review::Review;
use super::safeguards::Safeguards;
use crate::cluster::canary;
use crate::cluster::registration::Phase;
use crate::config::{self, Policy};
use crate::engine::admission::Enforcer;
use crate::engine::{Context, Request};
use crate::model::object::Object;

#[derive(Clone, Copy)]
pub enum Endpoint {
    Safeguards(Phase),
    PodSecurity(Enforcer),
}

pub struct Call {
    pub endpoint: Endpoint,
    /// The generation of the configuration that the API server's registration was made from.
    pub generation: Option<i64>,
}

pub enum Unanswered {
    /// There is no `uid` to answer to.
    NotAReview(String),
    /// Fetch this, and ask again.
    Needs(Need),
}

pub fn admit(state: &State, call: &Call, body: &Body, fetched: Option<&Fetched>) -> Result<Vec<u8>, Unanswered> {
    let started = Instant::now();
    let answer = with_arena(|arena| answer(state, call, body, fetched, arena));
    state.metrics.duration.observe(started.elapsed().as_secs_f64());
    answer
}

fn answer(
    state: &State,
    call: &Call,
    body: &Body,
    fetched: Option<&Fetched>,
    arena: &Bump,
) -> Result<Vec<u8>, Unanswered> {
    let policy = state.policy.load();
    let review = Review::of(body, arena).map_err(Unanswered::NotAReview)?;
    let (review, response) = (&review, &mut Response::allow(review.uid));
    let is_judged =
        !matches!(review.operation, "DELETE" | "CONNECT") && matches!(review.subresource, "" | "ephemeralcontainers");
    if let (config::GROUP, Endpoint::Safeguards(phase)) = (review.group, call.endpoint) {
        response
            .warnings
            .push(canary::answer(phase.name(), state.generation().min(call.generation.unwrap_or(i64::MAX))));
    } else if let Some(policy) = policy.as_deref().filter(|_| is_judged) {
        let (objects, facts) = (review.objects(policy, arena), state.facts());
        let request = objects.as_ref().map(|(object, old)| request(review, object, old.as_ref(), policy));
        let context = Context { policy, facts: &facts, now: jiff::Timestamp::now() };
        match call.endpoint {
            Endpoint::Safeguards(phase) => {
                let mut safeguards = Safeguards { state, review, response };
                let outcome = match request {
                    Ok(request) if phase == Phase::Mutate => safeguards.mutate(request, context, arena),
                    Ok(request) => safeguards.validate(request, context),
                    Err(reason) => safeguards.refuse_unreadable(reason, policy),
                };
                state.metrics.count_review(phase, outcome);
            }
            Endpoint::PodSecurity(enforcer) => {
                let mut admission = PodSecurity { state, enforcer, review, fetched, response };
                match request {
                    Ok(request) => admission.judge(request, context).map_err(Unanswered::Needs)?,
                    Err(reason) => admission.fail(format!("failed to decode object: {reason}")),
                }
            }
        }
    }
    Ok(response.encode())
}

fn request<'r, 'a>(
    review: &Review<'a>,
    object: &'r Object<'a>,
    old: Option<&'r Object<'a>>,
    policy: &Policy,
) -> Request<'r, 'a> {
    let is_given = !review.namespace.is_empty() && !object.kind.is_cluster_scoped();
    let namespace = if is_given { review.namespace } else { object.namespace_or("default") };
    Request { object, old, namespace, sender: policy.senders.classify(review.username(), review.groups()) }
}
