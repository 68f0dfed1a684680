//! Evaluates a group, and words the result.

use std::time::SystemTime;

use serde::Serialize;

use super::{Group, Input, Outcome};
use crate::model::text::printable;

const MUTATION: &str = "mutation is not allowed inside of policy group";
/// A module's message may quote the whole object.
const MAX_MESSAGE: usize = 2048;

/// The members that have run so far, in order.
#[derive(Default)]
pub struct Run(pub Vec<Step>);

pub struct Step {
    pub member: usize,
    pub outcome: Outcome,
    pub started: SystemTime,
    pub ended: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Accepted,
    Rejected,
    /// A member failed, and the others do not settle it.
    Undecided,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// Kubernetes' name for the kind of fault, where there is one.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

impl Step {
    /// Why it rejected or failed.
    pub fn message(&self) -> &str {
        let message = match &self.outcome {
            Outcome::Accepted => "",
            Outcome::Rejected(rejection) => &rejection.message,
            Outcome::Mutated(_) => MUTATION,
            Outcome::Failed(reason) => reason,
        };
        &message[..message.floor_char_boundary(MAX_MESSAGE)]
    }

    fn value(&self) -> Option<bool> {
        match self.outcome {
            Outcome::Accepted => Some(true),
            Outcome::Rejected(_) | Outcome::Mutated(_) => Some(false),
            Outcome::Failed(_) => None,
        }
    }
}

impl Group {
    /// Without `may_be_slow` it stops with `None` at the first slow member. `run` then lets another thread go on.
    pub fn evaluate(&self, input: &Input, run: &mut Run, may_be_slow: bool) -> Option<Decision> {
        let value = self.expression.evaluate(&mut |index| {
            if let Some(step) = run.0.iter().find(|step| step.member == index) {
                return Ok(step.value());
            }
            let member = &self.members[index];
            if member.is_slow() && !may_be_slow {
                return Err(());
            }
            let (started, outcome) = (SystemTime::now(), member.run(input, self.tenant().is_some()));
            Ok(run.0.push_mut(Step { member: index, outcome, started, ended: SystemTime::now() }).value())
        });
        Some(match value.ok()? {
            Some(true) => Decision::Accepted,
            Some(false) => Decision::Rejected,
            None => Decision::Undecided,
        })
    }

    /// One for each member that ran and rejected.
    pub fn causes(&self, run: &Run) -> Vec<Cause> {
        let cause = |step: &Step| Cause {
            reason: "",
            field: ["spec.policies.", &self.members[step.member].name].concat(),
            message: step.message().into(),
        };
        run.0.iter().filter(|step| step.value() == Some(false)).map(cause).collect()
    }

    /// The group's message with what each member had against the object, since kubectl hides causes below `-v4`.
    pub fn explain(&self, decision: Decision, run: &Run) -> String {
        let mut text = String::with_capacity(256);
        match decision {
            Decision::Undecided => text.extend(["the policy group ", &self.name, " could not be evaluated"]),
            _ => text.push_str(&printable(self.spec.message.as_deref().unwrap_or_default().trim_end())),
        }
        let mut separator = " (";
        for step in run.0.iter().filter(|step| step.value() != Some(true)) {
            let verb = if step.value().is_none() { " failed: " } else { ": " };
            text.extend([separator, &self.members[step.member].name, verb, &printable(step.message())]);
            separator = "; ";
        }
        text.extend((separator != " (").then_some(')'));
        text
    }
}
