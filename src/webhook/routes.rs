//! The server's URLs.

use std::time::Instant;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::State;
use super::admit::{Call, Endpoint, Unanswered, admit};
use super::body::Body;
use crate::cluster::registration::Phase;
use crate::engine::admission::Enforcer;

pub type Reply = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";

/// `admits` is false on the plain HTTP port, which serves only health and metrics.
pub async fn handle(state: &State, request: Request<Incoming>, admits: bool) -> Reply {
    let path = request.uri().path();
    match (parse_call(path).filter(|_| admits), path) {
        (Some(call), _) if request.method() == Method::POST => review(state, &call, request.into_body()).await,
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

/// An endpoint's name, after `/generation/N` where the registration is ours.
fn parse_call(path: &str) -> Option<Call> {
    let (prefix, name) = path.rsplit_once('/')?;
    let endpoint = match name {
        "pod-security" => Endpoint::PodSecurity(Enforcer::StandIn),
        "pod-security-defaults" => Endpoint::PodSecurity(Enforcer::Defaults),
        _ => Endpoint::Safeguards(Phase::BOTH.into_iter().find(|phase| phase.name() == name)?),
    };
    let generation = if prefix.is_empty() { None } else { Some(prefix.strip_prefix("/generation/")?.parse().ok()?) };
    Some(Call { endpoint, generation })
}

async fn review(state: &State, call: &Call, incoming: Incoming) -> Reply {
    let body = Body::read(incoming).await;
    if let Some(generation) = call.generation.filter(|generation| *generation > state.generation()) {
        state.catch_up(generation).await;
    }
    let mut fetched = None;
    loop {
        match admit(state, call, &body, fetched.as_ref()) {
            Ok(answer) => return reply(StatusCode::OK, "application/json", answer),
            Err(Unanswered::Needs(need)) => fetched = Some(Box::pin(need.fetch(state)).await),
            Err(Unanswered::NotAReview(reason)) => {
                state.metrics.bad_requests.inc();
                return reply(StatusCode::BAD_REQUEST, TEXT, format!("this is not an AdmissionReview: {reason}\n"));
            }
        }
    }
}

fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}
