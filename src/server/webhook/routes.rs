//! The server's URLs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::registration::{Phase, Token};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use model::text::parse_duration;
use pod_security::plugin::Enforcer;

use super::arena::with_arena;
use super::body::Body;
use super::connections::Activity;
use super::endpoint::{Call, Endpoint, Step, answer_review};
use super::response::Response;
use super::review::{NotAReview, Review};
use super::{State, groups};

pub type Reply = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";

/// Kubernetes' defaults for a webhook.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request gets an HTTP error in place of an AdmissionReview.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error(transparent)]
    NotAReview(#[from] NotAReview),
    #[error("too many groups are being checked")]
    Busy,
    #[error(transparent)]
    Panic(#[from] tokio::task::JoinError),
}

enum Route<'p> {
    /// `/mutate`, `/validate`, `/pod-security` and `/pod-security-defaults`.
    Endpoint(Call),
    CheckGroup,
    /// `/validate/NAME`, from `--policies`.
    StandaloneGroup(&'p str),
    /// `/groups/[NAMESPACE/]NAME/UID/GENERATION`, from the cluster.
    Group {
        key: &'p str,
        uid: &'p str,
        generation: i64,
    },
}

impl Route<'_> {
    fn is_for_tenant(&self) -> bool {
        matches!(self, Self::Group { key, .. } if key.contains('/'))
    }
}

/// `serves_reviews` is false on the plain HTTP port, which serves only health and metrics.
pub async fn handle(
    state: &Arc<State>,
    request: Request<Incoming>,
    serves_reviews: bool,
    activity: &Activity,
) -> Reply {
    let (head, incoming) = request.into_parts();
    let (token, path) = Token::split_from(head.uri.path());
    let route = if serves_reviews { route(path) } else { None };
    if !serves_reviews || state.cluster.get().is_none() {
        activity.note_request();
    } else if let Some(route) = &route {
        if !state.callers.knows(token) && !Box::pin(state.callers.learns(token)).await {
            state.metrics.bad_requests.inc();
            return reply(StatusCode::FORBIDDEN, TEXT, "only the API server may call this webhook\n");
        }
        // Only these count, so that no other caller's connections can displace the API server's.
        activity.note_request();
        if !route.is_for_tenant() {
            activity.note_trusted();
        }
    }
    match (route, path) {
        (Some(route), _) if head.method == Method::POST => handle_review(state, route, &head, incoming).await,
        (Some(_), _) => reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "POST an AdmissionReview\n"),
        (None, "/healthz") => reply(StatusCode::OK, TEXT, "ok\n"),
        (None, "/readyz") if state.ready.get().is_none() => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "loading\n"),
        (None, "/readyz") => {
            state.first_ready_probe.get_or_init(Instant::now);
            reply(StatusCode::OK, TEXT, "ok\n")
        }
        (None, "/metrics") => {
            reply(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", state.metrics.text())
        }
        (None, _) => reply(StatusCode::NOT_FOUND, TEXT, "not found\n"),
    }
}

/// An endpoint's name comes after `/generation/N` where the registration is ours.
fn route(path: &str) -> Option<Route<'_>> {
    let (prefix, name) = path.rsplit_once('/')?;
    if let Some(group) = prefix.strip_prefix("/groups/") {
        let (key, uid) = group.rsplit_once('/')?;
        return Some(Route::Group { key, uid, generation: name.parse().ok()? });
    }
    let endpoint = match name {
        _ if prefix == "/validate" => return Some(Route::StandaloneGroup(name)),
        "check-group" => return Some(Route::CheckGroup),
        "pod-security" => Endpoint::PodSecurity(Enforcer::StandIn),
        "pod-security-defaults" => Endpoint::PodSecurity(Enforcer::Defaults),
        "mutate" => Endpoint::Safeguards(Phase::Mutate),
        "validate" => Endpoint::Safeguards(Phase::Validate),
        _ => return None,
    };
    let generation = if prefix.is_empty() { None } else { Some(prefix.strip_prefix("/generation/")?.parse().ok()?) };
    Some(Route::Endpoint(Call { endpoint, generation }))
}

async fn handle_review(state: &Arc<State>, route: Route<'_>, head: &Parts, incoming: Incoming) -> Reply {
    let trace = || Some(head.headers.get("traceparent")?.to_str().ok()?.to_owned());
    let body = Body::read(incoming, route.is_for_tenant()).await;
    let answer = match route {
        Route::Endpoint(call) => call_endpoint(state, &call, &body, timeout_of(head)).await.map_err(Unanswered::from),
        Route::CheckGroup => Box::pin(groups::check::review(state.clone(), body)).await,
        Route::StandaloneGroup(name) => match state.groups.latest(name) {
            Some(served) if state.cluster.get().is_none() => groups::review(state, served, body, trace()).await,
            _ => return reply(StatusCode::NOT_FOUND, TEXT, "there is no such policy\n"),
        },
        Route::Group { key, uid, generation } => match state.groups.find(key, uid, generation).await {
            Ok(Some(served)) => groups::review(state, served, body, trace()).await,
            Ok(None) => with_arena(|arena| Ok(Response::allow(Review::of(&body, arena)?.uid).encode())),
            // The API server then follows the group's failurePolicy.
            Err(reason) => return reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, reason),
        },
    };
    match answer {
        Ok(answer) => reply(StatusCode::OK, "application/json", answer),
        Err(reason) => {
            let status = match reason {
                Unanswered::NotAReview(_) => {
                    state.metrics.bad_requests.inc();
                    StatusCode::BAD_REQUEST
                }
                Unanswered::Busy => StatusCode::SERVICE_UNAVAILABLE,
                Unanswered::Panic(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            reply(status, TEXT, format!("{reason}\n"))
        }
    }
}

async fn call_endpoint(state: &State, call: &Call, body: &Body, timeout: Duration) -> Result<Vec<u8>, NotAReview> {
    let started = Instant::now();
    if let Some(generation) = call.generation.filter(|generation| *generation > state.generation()) {
        state.catch_up(generation).await;
    }
    let mut fetched = Vec::new();
    loop {
        match answer_review(state, call, body, timeout, &fetched)? {
            Step::Answer(answer) => {
                state.metrics.duration.observe(started.elapsed().as_secs_f64());
                return Ok(answer);
            }
            Step::Fetch(lookup) => fetched.push(Box::pin(lookup.fetch(state)).await),
        }
    }
}

/// The API server says how long it waits, as in `?timeout=3s`.
fn timeout_of(head: &Parts) -> Duration {
    let given = head.uri.query().and_then(|query| parse_duration(query.strip_prefix("timeout=")?));
    given.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT)
}

fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}
