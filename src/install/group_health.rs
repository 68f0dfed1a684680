//! The policy groups, as `show` lists them.

use cluster::{
    ApiError, Cluster, DeploymentSafeguards, GroupDefinitions, GroupStatus, IgnoreStatus, Reason, StoredGroup,
};
use model::text::counted;
use serde::Serialize;

use crate::check::Check;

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

impl GroupState {
    fn of(group: &StoredGroup, safeguards: &DeploymentSafeguards) -> Self {
        let status = if safeguards.is_suspended() {
            GroupStatus::suspended()
        } else {
            group
                .status()
                .unwrap_or_else(|| GroupStatus::unregistered(Reason::Loading, "The webhook has not seen it yet"))
        };
        Self {
            name: group.name().into(),
            namespace: group.namespace().into(),
            mode: group.mode().into(),
            status: status.policy_status(),
            reason: status.reason,
            message: status.message,
        }
    }
}

/// Returns the state of each group, and a check that sums them up.
pub(crate) async fn groups(
    cluster: &Cluster,
    safeguards: &DeploymentSafeguards,
) -> Result<(Vec<GroupState>, Option<Check>), ApiError> {
    match safeguards.group_definitions() {
        Some(GroupDefinitions::Ours) => {}
        Some(GroupDefinitions::Foreign) => {
            return Ok((Vec::new(), Some(Check::ok(CHECK, "Kubewarden owns their CRDs, so they are left to it"))));
        }
        Some(GroupDefinitions::Absent) | None => return Ok((Vec::new(), None)),
    }
    let Some(stored) = StoredGroup::list(cluster).await.ignore_status(&[ApiError::FORBIDDEN])? else {
        return Ok((Vec::new(), Some(Check::unknown(CHECK))));
    };
    if stored.is_empty() {
        return Ok((Vec::new(), None));
    }
    let states: Vec<GroupState> = stored.iter().map(|group| GroupState::of(group, safeguards)).collect();
    let check = match states.iter().filter(|state| state.reason != Reason::Active).count() {
        0 => Check::ok(CHECK, format!("{} active", counted(states.len(), "group"))),
        // Any tenant can write a group that does not load, so that is never a fault of the installation.
        pending => {
            Check::warning(CHECK, format!("{pending} of {} pending", states.len()), "Each one's reason is below")
        }
    };
    Ok((states, Some(check)))
}
