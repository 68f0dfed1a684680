//! One line of what `show` reports about health.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Ok,
    /// The caller may not look.
    Unknown,
    Warning,
    Fault,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Condition,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cure: Option<String>,
}

pub(super) fn fine(name: &'static str, detail: impl Into<String>) -> Check {
    Check { name, status: Condition::Ok, detail: detail.into(), cure: None }
}

pub(super) fn ailing(
    name: &'static str,
    status: Condition,
    detail: impl Into<String>,
    cure: impl Into<String>,
) -> Check {
    Check { name, status, detail: detail.into(), cure: Some(cure.into()) }
}

pub(super) fn unknown(name: &'static str) -> Check {
    Check { status: Condition::Unknown, ..fine(name, "you lack the permission to check this") }
}
