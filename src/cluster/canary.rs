//! A request that only a working webhook can answer. A dead webhook that fails open is otherwise invisible.
//!
//! The request is a dry run that puts a label on the DeploymentSafeguards. The mutating and the validating
//! registration each have a webhook for that label alone, and the server answers both with a warning.

use crate::{ApiError, Cluster, DeploymentSafeguards, IgnoreStatus};

pub const LABEL: &str = "kubectl-safeguards.dev/canary";
const PREFIX: &str = "kubectl-safeguards canary";

#[derive(Clone, Debug, PartialEq)]
pub enum Canary {
    /// The API server reached the webhook through both registrations. The webhook has loaded at least this
    /// generation of the configuration, and runs this version of the program.
    Answered { generation: i64, version: String },
    /// The API server reached the webhook through only one registration.
    Partial,
    /// No warning came back.
    Silent,
    /// The caller may not change the configuration, even in a dry run.
    NotPermitted,
}

/// The warning that the webhook answers with.
pub fn answer(phase: &str, generation: i64) -> String {
    format!("{PREFIX} {phase} {generation} {}", model::VERSION)
}

struct Answer<'w> {
    phase: &'w str,
    generation: i64,
    version: &'w str,
}

fn parse_answer(warning: &str) -> Option<Answer<'_>> {
    let (_, rest) = warning.split_once(PREFIX)?;
    let mut words = rest.trim_end_matches('"').split_whitespace();
    Some(Answer { phase: words.next()?, generation: words.next()?.parse().ok()?, version: words.next()? })
}

pub async fn ask(cluster: &Cluster) -> Result<Canary, ApiError> {
    let sent = cluster.dry_run_label(&DeploymentSafeguards::address(), LABEL, "true", "send the canary").await;
    let Some(warnings) = sent.ignore_status(&[ApiError::FORBIDDEN])? else { return Ok(Canary::NotPermitted) };
    let mut answers: Vec<Answer> = warnings.iter().filter_map(|warning| parse_answer(warning)).collect();
    // The API server may call a mutating webhook twice.
    answers.dedup_by_key(|answer| answer.phase);
    Ok(match answers.as_slice() {
        [] => Canary::Silent,
        [_] => Canary::Partial,
        [first, .., last] => {
            Canary::Answered { generation: first.generation.min(last.generation), version: last.version.into() }
        }
    })
}
