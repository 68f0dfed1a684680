//! A policy group's status: whether the group is in force, and why not.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{NewCondition, condition, text};

const ACTIVE: &str = "PolicyActive";
const REGISTERED: &str = "Registered";

/// The reason in both of a group's conditions.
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
    /// Whether the API server calls the group. After an edit that cannot be loaded, it calls the earlier version.
    pub is_registered: bool,
}

/// The status as it is stored, in Kubewarden's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct StoredStatus {
    policy_status: String,
    mode: String,
    conditions: Vec<Condition>,
}

impl GroupStatus {
    pub fn unregistered(reason: Reason, message: &str) -> Self {
        Self { reason, message: message.into(), is_registered: false }
    }

    pub fn suspended() -> Self {
        Self::unregistered(Reason::Suspended, "The safeguards are suspended")
    }

    /// Whether the webhook does not enforce this generation because of a problem with the group itself.
    pub fn is_left_out(&self) -> bool {
        match self.reason {
            Reason::Refused | Reason::Invalid => true,
            Reason::ModuleNotLoaded | Reason::MissingGrant => !self.is_registered,
            Reason::Active | Reason::Loading | Reason::Suspended | Reason::NotInstalled => false,
        }
    }

    /// Kubewarden's `policyStatus`.
    pub fn policy_status(&self) -> &'static str {
        if self.reason == Reason::Active { "active" } else { "pending" }
    }

    /// Returns `None` if the stored status is about another generation.
    pub(crate) fn from_stored(stored: &StoredStatus, generation: i64) -> Option<Self> {
        let active = condition::find(&stored.conditions, ACTIVE)?;
        if active.observed_generation != Some(generation) {
            return None;
        }
        let registered = condition::find(&stored.conditions, REGISTERED);
        Some(Self {
            reason: Reason::deserialize(json!(active.reason)).ok()?,
            message: active.message.clone(),
            is_registered: registered.is_some_and(|registered| registered.status == "True"),
        })
    }

    pub(crate) fn to_stored(&self, mode: &str, generation: i64, previous: &StoredStatus) -> StoredStatus {
        let is_active = self.reason == Reason::Active;
        let reason = json!(self.reason);
        let active = NewCondition {
            type_: ACTIVE,
            is_true: is_active,
            reason: text(&reason),
            message: &self.message,
            observed_generation: generation,
        };
        let registered = NewCondition { type_: REGISTERED, is_true: self.is_registered, message: "", ..active };
        StoredStatus {
            policy_status: self.policy_status().into(),
            mode: if is_active { mode } else { "unknown" }.into(),
            conditions: vec![active.after(&previous.conditions), registered.after(&previous.conditions)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_cannot_load_is_left_out_only_while_it_is_not_registered() {
        for is_registered in [true, false] {
            let status = GroupStatus { reason: Reason::ModuleNotLoaded, message: "x".into(), is_registered };
            let stored = status.to_stored("protect", 2, &StoredStatus::default());
            assert_eq!(GroupStatus::from_stored(&stored, 2).unwrap().is_left_out(), !is_registered);
            assert_eq!(GroupStatus::from_stored(&stored, 3), None);
        }
    }
}
