//! The policy groups, as `show` lists them.

use cluster::{ApiError, Cluster, GroupDefinitions, GroupStatus, Reason, Settings, StoredGroup, Tolerate, text};
use model::text::counted;
use serde::Serialize;

use super::check::{Check, Condition, ailing, fine, unknown};

const CHECK: &str = "policy groups";

#[derive(Serialize)]
pub struct GroupState {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub mode: String,
    pub status: &'static str,
    pub reason: Reason,
    pub message: String,
}

/// One group that is pending is no fault of the installation, since any tenant can write one.
pub async fn groups(cluster: &Cluster, settings: &Settings) -> Result<(Vec<GroupState>, Option<Check>), ApiError> {
    match settings.group_definitions() {
        Some(GroupDefinitions::Ours) => {}
        Some(GroupDefinitions::Foreign) => {
            return Ok((Vec::new(), Some(fine(CHECK, "Kubewarden owns their CRDs, so they are left to it"))));
        }
        _ => return Ok((Vec::new(), None)),
    }
    let Some(stored) = StoredGroup::list(cluster).await.tolerate(&[ApiError::FORBIDDEN])? else {
        return Ok((Vec::new(), Some(unknown(CHECK))));
    };
    let state = |group: &StoredGroup| {
        let status = match group.status() {
            _ if settings.is_suspended() => GroupStatus::suspended(),
            Some(status) => status,
            None => GroupStatus::unregistered(Reason::Loading, "The webhook has not seen it yet"),
        };
        GroupState {
            name: group.name().into(),
            namespace: group.namespace().into(),
            mode: text(&group.0["spec"]["mode"]).into(),
            status: status.state(),
            reason: status.reason,
            message: status.message,
        }
    };
    let states: Vec<GroupState> = stored.iter().map(state).collect();
    let check = match states.iter().filter(|state| state.reason != Reason::Active).count() {
        0 => fine(CHECK, format!("{} active", counted(states.len(), "group"))),
        pending => ailing(
            CHECK,
            Condition::Warning,
            format!("{pending} of {} pending", states.len()),
            "Each one's reason is below",
        ),
    };
    Ok((states, Some(check).filter(|_| !stored.is_empty())))
}
