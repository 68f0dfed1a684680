//! What the chain makes of a request.

use model::edit::{Edit, Operation};
use model::node::Node;
use serde::Serialize;

use crate::finding::{Action, Finding};
use crate::rule::Rule;

#[derive(Debug, Default)]
pub struct Admission<'a> {
    /// The object as it was sent, with the edits applied.
    pub object: Node<'a>,
    pub edits: Vec<Edit<'a>>,
    /// The edits as a JSON Patch.
    pub patch: Vec<Operation<'a>>,
    /// The edits in words.
    pub mutations: Vec<Mutation>,
    /// Those that are left after mutation.
    pub findings: Vec<Finding<'a>>,
    /// For the API server's audit log.
    pub audit_annotations: Vec<(&'static str, String)>,
    /// What a policy had to assume, for the user of a command.
    pub notes: Vec<String>,
    /// Whether a policy that a user wrote has judged it. Such a policy ignores the excluded namespaces.
    pub has_custom_policy: bool,
    /// A policy would have had to wait, which the context forbids. The rest means nothing: admit it again.
    pub would_block: bool,
}

/// One mutation, in words.
#[derive(Clone, Debug, PartialEq)]
pub struct Mutation {
    pub rule: &'static Rule,
    pub message: String,
    /// Whether it replaces something that the author wrote.
    pub overwrites: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Denied,
    Warned,
    Allowed,
    /// Allowed, in a namespace that the configuration excludes.
    Excluded,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Warned => "warned",
            Self::Allowed => "allowed",
            Self::Excluded => "excluded",
        }
    }

    pub fn of(actions: impl Iterator<Item = Action>) -> Self {
        match actions.min() {
            Some(Action::Deny) => Self::Denied,
            Some(Action::Warn) => Self::Warned,
            _ => Self::Allowed,
        }
    }
}

impl<'a> Admission<'a> {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(self.findings.iter().map(|finding| finding.action))
    }

    pub fn findings_with(&self, action: Action) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(move |finding| finding.action == action)
    }

    /// Whether the API server would store the object itself, whatever becomes of what is then made from it.
    pub fn would_be_stored(&self) -> bool {
        self.findings_with(Action::Deny).all(|finding| finding.made_kind.is_some())
    }
}
