//! A policy group's status: whether it is in force, and why not.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{condition, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Active,
    Loading,
    ModuleNotLoaded,
    MissingGrant,
    Refused,
    Invalid,
    Suspended,
    NotInstalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupStatus {
    pub reason: Reason,
    pub message: String,
    /// Whether the API server consults it, perhaps as it was before an edit.
    pub is_registered: bool,
}

impl GroupStatus {
    pub fn unregistered(reason: Reason, message: &str) -> Self {
        Self { reason, message: message.into(), is_registered: false }
    }

    pub fn suspended() -> Self {
        Self::unregistered(Reason::Suspended, "The safeguards are suspended")
    }

    /// Whether the webhook has left this generation out for a fault of the group's.
    pub fn is_left_out(&self) -> bool {
        match self.reason {
            Reason::Refused | Reason::Invalid => true,
            Reason::ModuleNotLoaded | Reason::MissingGrant => !self.is_registered,
            Reason::Active | Reason::Loading | Reason::Suspended | Reason::NotInstalled => false,
        }
    }

    /// Kubewarden's `policyStatus`.
    pub fn state(&self) -> &'static str {
        if self.reason == Reason::Active { "active" } else { "pending" }
    }

    pub(super) fn read(status: &Value, generation: i64) -> Option<Self> {
        let [active, registered] = [0, 1].map(|index| &status["conditions"][index]);
        (active["observedGeneration"] == generation).then_some(Self {
            reason: Reason::deserialize(&active["reason"]).ok()?,
            message: text(&active["message"]).into(),
            is_registered: registered["status"] == "True",
        })
    }

    pub(super) fn write(&self, mode: &str, generation: i64, previous: &Value) -> Value {
        let (is_active, reason, before) = (self.reason == Reason::Active, json!(self.reason), &previous["conditions"]);
        json!({
            "policyStatus": self.state(),
            "mode": if is_active { mode } else { "unknown" },
            "conditions": [
                condition("PolicyActive", is_active, [text(&reason), &self.message], generation, &before[0]),
                condition("Registered", self.is_registered, [text(&reason), ""], generation, &before[1]),
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_cannot_load_is_left_out_only_while_it_has_no_entry() {
        for is_registered in [true, false] {
            let status = GroupStatus { reason: Reason::ModuleNotLoaded, message: "x".into(), is_registered };
            let stored = status.write("protect", 2, &Value::Null);
            assert_eq!(GroupStatus::read(&stored, 2).unwrap().is_left_out(), !is_registered);
            assert_eq!(GroupStatus::read(&stored, 3), None);
        }
    }
}
