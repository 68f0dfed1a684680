//! The conditions in a status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub struct NewCondition<'a> {
    pub type_: &'a str,
    pub is_true: bool,
    pub reason: &'a str,
    pub message: &'a str,
    pub observed_generation: i64,
}

impl NewCondition<'_> {
    /// Keeps the `lastTransitionTime` from the `previous` conditions, unless this one has turned true or false.
    pub fn after(&self, previous: &[Condition]) -> Condition {
        let status = if self.is_true { "True" } else { "False" };
        let last_transition_time = match find(previous, self.type_) {
            Some(previous) if previous.status == status => previous.last_transition_time.clone(),
            _ => Time(Timestamp::now()),
        };
        Condition {
            type_: self.type_.into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message.into(),
            observed_generation: Some(self.observed_generation),
            last_transition_time,
        }
    }
}

pub(crate) fn find<'c>(conditions: &'c [Condition], type_: &str) -> Option<&'c Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}
