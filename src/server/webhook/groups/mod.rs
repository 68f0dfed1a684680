//! Answers reviews for policy groups, and checks groups when they are applied.

mod answer;
pub mod check;
mod served;
mod stranding;
pub mod traces;
mod worker_pool;

use std::sync::Arc;
use std::time::Duration;

pub use served::{Served, ServedGroups};

use self::answer::GroupReview;
use super::State;
use super::body::Body;
use super::routes::Unanswered;

/// A small review is tried on this thread first. If that reaches a member which may take long, its worker pool starts again.
pub async fn review(
    state: &Arc<State>,
    served: Arc<Served>,
    body: Body,
    trace: Option<String>,
) -> Result<Vec<u8>, Unanswered> {
    let deadline = body.deadline(Duration::from_secs(served.group.spec.timeout_seconds));
    let review = GroupReview { served, body, trace, deadline };
    // Even a built-in member takes as long as its settings make it, and a tenant writes those.
    if review.served.group.tenant().is_none()
        && !review.body.is_large()
        && let Some(answer) = review.answer(state, false)?
    {
        return Ok(answer);
    }
    let worker_pool = review.served.worker_pool.clone();
    let Some(worker) = Box::pin(worker_pool.acquire(review.body.bytes().len(), deadline)).await else {
        return Ok(review.give_up("too many of its requests are waiting")?);
    };
    let state = state.clone();
    Ok(worker.run(move || review.answer(&state, true)).await??.unwrap_or_default())
}
