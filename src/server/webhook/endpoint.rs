//! From the bytes of a review to the bytes of its answer, for the safeguards and for Pod Security Admission.

use std::time::{Duration, Instant};

use admission::{Context, config};
use bumpalo::Bump;
use cluster::canary;
use cluster::registration::Phase;
use pod_security::plugin::Enforcer;

use super::arena::with_arena;
use super::body::Body;
use super::lookup::{Fetched, Lookup};
use super::questions::ReviewEnvironment;
use super::response::Response;
use super::review::{NotAReview, Review};
use super::{State, pod_security_endpoint, safeguards_endpoint};

const DELETE_ADVICE: &str = "the webhook runs in this namespace, and without it the cluster could refuse every workload. \
                             Run `kubectl safeguards delete`, or delete the DeploymentSafeguards first";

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

pub enum Step {
    Answer(Vec<u8>),
    /// Fetch this from the API server, and ask again.
    Fetch(Lookup),
}

/// `timeout` is how long the API server waits.
pub fn answer_review(
    state: &State,
    call: &Call,
    body: &Body,
    timeout: Duration,
    fetched: &[Fetched],
) -> Result<Step, NotAReview> {
    // A small review takes microseconds, and need not look at the clock.
    let deadline = body.is_large().then(|| body.deadline(timeout));
    with_arena(|arena| answer(state, call, body, deadline, fetched, arena))
}

fn answer(
    state: &State,
    call: &Call,
    body: &Body,
    deadline: Option<Instant>,
    fetched: &[Fetched],
    arena: &Bump,
) -> Result<Step, NotAReview> {
    let config = state.config.load();
    let review = Review::of(body, arena)?;
    let mut response = Response::allow(review.uid);
    // Labels can be written through the subresources of Nodes and Namespaces too.
    let is_judged = !matches!(review.operation, "DELETE" | "CONNECT")
        && (matches!(review.subresource, "" | "ephemeralcontainers") || matches!(review.kind, "Node" | "Namespace"));

    // Our own API group is registered only for the canary, a dry run that asks which generation is in force.
    let is_canary = review.group == config::GROUP;
    if is_canary && let Endpoint::Safeguards(phase) = call.endpoint {
        let generation = state.generation().min(call.generation.unwrap_or(i64::MAX));
        response.warnings.push(canary::answer(phase.name(), generation));
    } else if review.operation == "DELETE" && review.kind == "Namespace" && review.name == config::NAMESPACE {
        response.deny(DELETE_ADVICE.into());
    } else if let Some(config) = config.as_deref()
        && is_judged
    {
        let objects = review.objects(config, arena);
        let request = review.request(&objects, arena);
        let environment = ReviewEnvironment { state, fetched, unanswered: None.into() };
        let context = Context { deadline, may_block: false, ..Context::new(config, &environment, arena) };
        match call.endpoint {
            Endpoint::Safeguards(phase) => {
                let admission = safeguards_endpoint::judge(phase, &request, &context);
                if let Some(question) = environment.unanswered.lock().take() {
                    return Ok(Step::Fetch(Lookup::Question(question.into())));
                }
                safeguards_endpoint::answer(phase, &review, &request, &admission, &state.metrics, &mut response);
            }
            Endpoint::PodSecurity(enforcer) => {
                let endpoint = pod_security_endpoint::PodSecurityEndpoint {
                    state,
                    enforcer,
                    review: &review,
                    fetched: fetched.first(),
                };
                if let Err(lookup) = endpoint.answer(request, &context, &mut response) {
                    return Ok(Step::Fetch(lookup));
                }
            }
        }
    }
    Ok(Step::Answer(response.encode()))
}
