//! Refuses a policy group that is invalid, when it is applied.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use admission::config::ConfigError;
use admission::finding::Cause;
use kubewarden::{API_GROUP, Group, MAX_PER_NAMESPACE, NAMESPACED_KIND, no_room_in_namespace};
use model::text::printable;

use super::worker_pool::WorkerPool;
use crate::webhook::State;
use crate::webhook::arena::with_arena;
use crate::webhook::body::Body;
use crate::webhook::response::{Details, Response};
use crate::webhook::review::Review;
use crate::webhook::routes::Unanswered;

const MAX_WAIT: Duration = Duration::from_secs(2);

/// Compiling a tenant's patterns takes as long as the tenant likes.
static POOL: LazyLock<Arc<WorkerPool>> = LazyLock::new(|| WorkerPool::new(WorkerPool::NARROW, false));

pub async fn review(state: Arc<State>, body: Body) -> Result<Vec<u8>, Unanswered> {
    let worker = POOL.acquire(body.bytes().len(), Instant::now() + MAX_WAIT).await.ok_or(Unanswered::Busy)?;
    let answer = move || {
        with_arena(|arena| {
            let review = Review::of(&body, arena)?;
            let mut response = Response::allow(review.uid);
            if let Err(error) = check(&state, &review) {
                let kind = review.kind;
                let name = review.object.get("metadata").str("name");
                let cause = Cause {
                    reason: "FieldValueInvalid",
                    field: format!("spec.{}", error.field),
                    message: printable(&error.problem).into(),
                };
                let message = format!("{kind} {name:?} is invalid: {}", printable(&error.to_string()));
                let details = Details { group: API_GROUP, kind: kind.into(), name: name.into(), causes: vec![cause] };
                response.refuse(422, "Invalid", message, Some(details));
            }
            Ok(response.encode())
        })
    };
    worker.run(answer).await?
}

fn check(state: &State, review: &Review) -> Result<(), ConfigError> {
    // One that is stored already can still be labelled and finalised.
    let is_unchanged = review.error.is_none() && review.object.get("spec") == review.old_object.get("spec");
    if is_unchanged {
        return Ok(());
    }
    let Some(config) = state.config.load_full() else { return Ok(()) };
    if let Some(reason) = &review.error {
        return Err(ConfigError::new("policies", format!("the group cannot be read: {reason}")));
    }
    let is_new_tenant = review.kind == NAMESPACED_KIND && review.operation == "CREATE";
    if is_new_tenant && state.groups.count_in(review.namespace) >= MAX_PER_NAMESPACE {
        return Err(ConfigError::new("policies", no_room_in_namespace()));
    }
    Group::from_resource(&review.object.to_json(), review.namespace, &config).map(drop)
}
