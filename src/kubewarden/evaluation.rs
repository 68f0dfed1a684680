//! Runs a group's members as far as its expression needs them, and builds the message for the result.

use std::time::SystemTime;

use admission::finding::Cause;
use model::text::printable;

use crate::member::MemberInput;
use crate::{Group, Member, MemberOutcome};

const MUTATION_MESSAGE: &str = "mutation is not allowed inside of policy group";
/// A module's message may quote the whole object, so it is cut to this length.
const MAX_MESSAGE_BYTES: usize = 2048;

pub struct Evaluation<'g> {
    pub group: &'g Group,
    pub decision: Decision,
    /// The members that ran, in the order that they ran.
    pub results: Vec<MemberResult<'g>>,
}

pub struct MemberResult<'g> {
    pub member: &'g Member,
    pub outcome: MemberOutcome,
    pub started: SystemTime,
    pub ended: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Accepted,
    Rejected,
    /// A member failed, and the others' answers do not decide the expression.
    Undecided,
}

impl Decision {
    /// The word for it in traces.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::Undecided => "error",
        }
    }
}

impl MemberResult<'_> {
    /// Why the member rejected or failed. It is empty if the member accepted.
    pub fn message(&self) -> &str {
        let message = match &self.outcome {
            MemberOutcome::Accepted => "",
            MemberOutcome::Rejected(rejection) => &rejection.message,
            MemberOutcome::Mutated(_) => MUTATION_MESSAGE,
            MemberOutcome::Failed(reason) => reason,
        };
        &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
    }

    /// The member's value in the expression. A failure is neither true nor false.
    fn value(&self) -> Option<bool> {
        match self.outcome {
            MemberOutcome::Accepted => Some(true),
            MemberOutcome::Rejected(_) | MemberOutcome::Mutated(_) => Some(false),
            MemberOutcome::Failed(_) => None,
        }
    }
}

/// The next member may block, and this thread must not. The caller starts again on a thread that may.
pub(crate) struct WouldBlock;

impl<'g> Evaluation<'g> {
    pub(crate) fn run(group: &'g Group, input: &MemberInput) -> Result<Self, WouldBlock> {
        let mut results: Vec<MemberResult> = Vec::new();
        let value = group.expression.evaluate(&mut |index| {
            let member = &group.members[index];
            // An expression may name a member twice.
            if let Some(earlier) = results.iter().find(|result| std::ptr::eq(result.member, member)) {
                return Ok(earlier.value());
            }
            if !input.context.may_block && member.may_block(input) {
                return Err(WouldBlock);
            }
            let started = SystemTime::now();
            let outcome = member.run(input, group.tenant().is_some());
            let result = MemberResult { member, outcome, started, ended: SystemTime::now() };
            let value = result.value();
            results.push(result);
            Ok(value)
        })?;
        let decision = match value {
            Some(true) => Decision::Accepted,
            Some(false) => Decision::Rejected,
            None => Decision::Undecided,
        };
        Ok(Self { group, decision, results })
    }

    pub fn failures(&self) -> impl Iterator<Item = &MemberResult<'g>> {
        self.results.iter().filter(|result| result.value().is_none())
    }

    /// The response's `status.details.causes`: one for each member that rejected.
    pub(crate) fn causes(&self) -> Vec<Cause> {
        let cause = |result: &MemberResult| Cause {
            reason: "",
            field: ["spec.policies.", &result.member.name].concat(),
            message: result.message().into(),
        };
        self.results.iter().filter(|result| result.value() == Some(false)).map(cause).collect()
    }

    /// The group's message and then each member's, because kubectl hides causes below `-v4`.
    pub(crate) fn message(&self) -> String {
        let mut text = match self.decision {
            Decision::Undecided => format!("the policy group {} could not be evaluated", self.group.name),
            _ => printable(self.group.spec.message.as_deref().unwrap_or_default().trim_end()).into_owned(),
        };
        let mut reasons = Vec::new();
        for result in &self.results {
            let separator = match result.value() {
                Some(true) => continue,
                Some(false) => ": ",
                None => " failed: ",
            };
            reasons.push([&result.member.name, separator, &printable(result.message())].concat());
        }
        if !reasons.is_empty() {
            text.extend([" (", &reasons.join("; "), ")"]);
        }
        text
    }
}
