//! A request that only a working webhook can answer. Failing open hides a dead one from everything else.
//!
//! It is a server-side dry run that puts a label on the configuration. Each registration has an entry for that label
//! alone, and the webhook answers both with a warning.

use super::{ApiError, Cluster, Settings, Tolerate};

pub const LABEL: &str = "kubectl-safeguards.dev/canary";
const PREFIX: &str = "kubectl-safeguards canary";

#[derive(Clone, Debug, PartialEq)]
pub enum Canary {
    /// The API server reached the webhook through both registrations, at this generation of the configuration or later.
    Answered {
        generation: i64,
        version: String,
    },
    /// It reached the webhook through one registration.
    Partial,
    Silent,
    /// The caller may not change the configuration, even in a dry run.
    NotPermitted,
}

pub fn answer(phase: &str, generation: i64) -> String {
    format!("{PREFIX} {phase} {generation} {}", model::VERSION)
}

pub async fn ask(cluster: &Cluster) -> Result<Canary, ApiError> {
    let sent = cluster.try_label(&Settings::address(), LABEL, "true", "send the canary").await;
    let Some(reply) = sent.tolerate(&[ApiError::FORBIDDEN])? else { return Ok(Canary::NotPermitted) };
    let parse = |warning: &String| {
        let mut words = warning.split_once(PREFIX)?.1.trim_end_matches('"').split_whitespace();
        Some((words.next()?.to_owned(), words.next()?.parse::<i64>().ok()?, words.next()?.to_owned()))
    };
    let mut answers: Vec<(String, i64, String)> = reply.warnings.iter().filter_map(parse).collect();
    answers.dedup_by(|a, b| a.0 == b.0);
    Ok(match answers.as_slice() {
        [] => Canary::Silent,
        [_] => Canary::Partial,
        [first, .., last] => Canary::Answered { generation: first.1.min(last.1), version: last.2.clone() },
    })
}
