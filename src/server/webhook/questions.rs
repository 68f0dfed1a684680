//! Answers the policies' questions about the cluster, without making the server's threads wait.
//!
//! A question that has no answer yet is only noted. The answer is then fetched, and the review is judged again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use admission::{Environment, Question, StateRef};
use cluster::Subject;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::State;
use super::lookup::Fetched;

/// How long an operator whose rights were taken away is still trusted.
const REMEMBERED: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 4096;

/// Each search holds a page of objects.
static SEARCHES: Semaphore = Semaphore::const_new(4);

pub struct ReviewEnvironment<'r> {
    pub state: &'r State,
    /// What has been fetched for this review.
    pub fetched: &'r [Fetched],
    pub unanswered: Mutex<Option<Question>>,
}

impl Environment for ReviewEnvironment<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn cluster_state(&self) -> StateRef<'_> {
        self.state.cluster_state.cluster_state()
    }

    fn stored_so_far(&self) -> &dyn Environment {
        &self.state.cluster_state
    }

    fn ask(&self, question: &Question) -> Option<bool> {
        self.state.cluster.get()?;
        if self.state.operators.contains(question) {
            return Some(true);
        }
        for fetched in self.fetched {
            if let Fetched::Answer { question: asked, answer } = fetched
                && asked == question
            {
                return *answer;
            }
        }
        self.unanswered.lock().get_or_insert_with(|| question.clone());
        None
    }
}

/// The users that were recently found to control an owner. An operator may make hundreds of Pods in a row.
#[derive(Default)]
pub struct KnownOperators(Mutex<HashMap<Question, Instant>>);

impl KnownOperators {
    fn contains(&self, question: &Question) -> bool {
        self.0.lock().get(question).is_some_and(|answered| answered.elapsed() < REMEMBERED)
    }

    fn insert(&self, question: Question) {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(question, Instant::now());
    }
}

pub async fn fetch_answer(question: &Question, state: &State) -> Option<bool> {
    let is_search = !question.searched_types().is_empty();
    let _permit = if is_search { SEARCHES.acquire().await.ok() } else { None };
    let answer = state.cluster.get()?.answer(question, Subject::NamedUser).await;
    let answer = answer.inspect_err(|error| tracing::warn!(%error, "cannot look up what a review needs")).ok()?;
    if answer && matches!(question, Question::MayControl { .. }) {
        state.operators.insert(question.clone());
    }
    Some(answer)
}
