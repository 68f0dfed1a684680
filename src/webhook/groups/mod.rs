//! Answers reviews for policy groups, and checks groups when they are applied.

mod answer;
pub mod check;
mod lane;
mod served;
pub mod traces;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use served::{Served, ServedGroups};

use self::answer::Question;
use super::State;
use super::body::Body;
use crate::groups::Run;

/// Left of the API server's timeout, so that it gets the reason and not silence.
const FOR_ANSWERING: Duration = Duration::from_millis(300);

/// Built-in members run here and now. From the first slow one on, the group's own lane takes over.
pub async fn review(
    state: &Arc<State>,
    served: Arc<Served>,
    body: Body,
    trace: Option<String>,
) -> Result<Vec<u8>, String> {
    let deadline = Instant::now() + Duration::from_secs(served.group.spec.timeout_seconds) - FOR_ANSWERING;
    let mut question = Question { served, body, trace, deadline, run: Run::default() };
    // Even a built-in member takes as long as its settings make it, and a tenant writes those.
    if question.served.group.tenant().is_none()
        && let Some(answer) = question.answer(state, false)
    {
        return answer;
    }
    let (lane, state) = (question.served.lane.clone(), state.clone());
    match Box::pin(lane.enter(question.body.bytes().len(), deadline)).await {
        Some(turn) => turn.run(move || question.answer(&state, true).unwrap_or(Ok(Vec::new()))).await?,
        None => question.give_up("too many of its requests are waiting"),
    }
}
