//! Checks a policy group when it is applied. It refuses an invalid one, and warns about one that strands workloads.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use admission::config::ConfigError;
use admission::finding::Cause;
use kubewarden::{API_GROUP, Group, MAX_PER_NAMESPACE, NAMESPACED_KIND, no_room_in_namespace};
use model::node::Node;
use model::text::printable;
use scan::group_preview::GroupChange;

use super::stranding;
use super::worker_pool::WorkerPool;
use crate::webhook::State;
use crate::webhook::arena::with_arena;
use crate::webhook::body::Body;
use crate::webhook::response::{Details, Response};
use crate::webhook::review::{NotAReview, Review};
use crate::webhook::routes::Unanswered;

const MAX_WAIT: Duration = Duration::from_secs(2);

/// Compiling a tenant's patterns takes as long as the tenant likes.
static POOL: LazyLock<Arc<WorkerPool>> = LazyLock::new(|| WorkerPool::new(WorkerPool::NARROW, false));

pub async fn review(state: Arc<State>, body: Body) -> Result<Vec<u8>, Unanswered> {
    let worker = POOL.acquire(body.bytes().len(), Instant::now() + MAX_WAIT).await.ok_or(Unanswered::Busy)?;
    let checking_state = state.clone();
    let check_review = move || {
        with_arena(|arena| {
            let review = Review::of(&body, arena)?;
            let outcome = check(&checking_state, &review).map_err(|error| refusal(&review, &error));
            Ok::<_, NotAReview>((review.uid.to_owned(), outcome))
        })
    };
    let (uid, outcome) = worker.run(check_review).await??;
    let mut response = Response::allow(&uid);
    match outcome {
        Ok(Some(change)) => response.warnings.extend(stranding::warning(&state, change).await),
        Ok(None) => {}
        Err(refusal) => return Ok(refusal),
    }
    Ok(response.encode())
}

fn refusal(review: &Review, error: &ConfigError) -> Vec<u8> {
    let kind = review.kind;
    let name = review.object.get("metadata").str("name");
    let cause = Cause {
        reason: "FieldValueInvalid",
        field: format!("spec.{}", error.field),
        message: printable(&error.problem).into(),
    };
    let message = format!("{kind} {name:?} is invalid: {}", printable(&error.to_string()));
    let details = Details { group: API_GROUP, kind: kind.into(), name: name.into(), causes: vec![cause] };
    let mut response = Response::allow(review.uid);
    response.refuse(422, "Invalid", message, Some(details));
    response.encode()
}

/// Returns `None` if the request changes nothing that is enforced.
fn check(state: &State, review: &Review) -> Result<Option<GroupChange>, ConfigError> {
    // One that is stored already can still be labelled and finalised.
    let is_unchanged = review.error.is_none() && review.object.get("spec") == review.old_object.get("spec");
    if is_unchanged {
        return Ok(None);
    }
    let Some(config) = state.config.load_full() else { return Ok(None) };
    if let Some(reason) = &review.error {
        return Err(ConfigError::new("policies", format!("the group cannot be read: {reason}")));
    }
    let is_new = review.operation == "CREATE";
    if is_new && review.kind == NAMESPACED_KIND && state.groups.count_in(review.namespace) >= MAX_PER_NAMESPACE {
        return Err(ConfigError::new("policies", no_room_in_namespace()));
    }
    let read = |group: Node| Group::from_resource(&group.to_json(), review.namespace, &config);
    let old = if is_new { None } else { read(review.old_object).ok() };
    Ok(Some(GroupChange { old, new: read(review.object)? }))
}
