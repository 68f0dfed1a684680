//! One line of what `show` reports about health.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Ok,
    /// The caller lacks the permission to check it.
    Unknown,
    Warning,
    Fault,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: CheckStatus,
    pub detail: String,
    /// What to do about a warning or a fault.
    #[serde(skip_serializing_if = "Option::is_none", rename = "cure")]
    pub hint: Option<String>,
}

impl Check {
    pub(crate) fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: CheckStatus::Ok, detail: detail.into(), hint: None }
    }

    pub(crate) fn unknown(name: &'static str) -> Self {
        Self { status: CheckStatus::Unknown, ..Self::ok(name, "you lack the permission to check this") }
    }

    pub(crate) fn warning(name: &'static str, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { name, status: CheckStatus::Warning, detail: detail.into(), hint: Some(hint.into()) }
    }

    pub(crate) fn fault(name: &'static str, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { status: CheckStatus::Fault, ..Self::warning(name, detail, hint) }
    }

    pub(crate) fn is_fault(&self) -> bool {
        self.status == CheckStatus::Fault
    }
}
