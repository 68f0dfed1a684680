//! Writes the status of the DeploymentSafeguards.

use admission::config::NAMESPACE;
use cluster::registration::{Phase, Registration};
use cluster::{
    ApiError, Cluster, DeploymentSafeguards, GroupDefinitions, IgnoreStatus, NewCondition, SafeguardsStatus,
};

const IN_FORCE: &str = "InForce";

/// Records who owns the policy groups' CRDs, and whether the API server enforces Pod Security labels itself. The
/// registrations are derived from both, so this comes before they are written.
pub async fn record_cluster_features(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(safeguards) = DeploymentSafeguards::read(cluster).await? else { return Ok(()) };
    let mut status = safeguards.status.clone();
    status.policy_groups = Some(GroupDefinitions::read(cluster).await?);
    if let Some(is_on) = cluster.has_built_in_admission(NAMESPACE).await? {
        status.built_in_pod_security = Some(is_on);
    }
    write_if_changed(cluster, safeguards, status).await
}

/// Records the Ready condition, and the spec to fall back to if a later one is invalid.
pub async fn record_readiness(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(safeguards) = DeploymentSafeguards::read(cluster).await? else { return Ok(()) };
    let error = safeguards.error();
    let (reason, message) = match &error {
        Some(error) if safeguards.configuration_in_force().is_some() => {
            ("InvalidConfiguration", format!("{error}. The last valid configuration stays in force"))
        }
        Some(error) => ("InvalidConfiguration", format!("{error}. Nothing is in force")),
        None if safeguards.is_suspended() => ("Suspended", "The webhook is not registered".into()),
        None if !Registration::read(cluster, Phase::Validate.address()).await?.exists() => {
            (SafeguardsStatus::STARTING, "The webhook is not registered yet".into())
        }
        None => (IN_FORCE, "The webhook is registered with this configuration".into()),
    };
    let ready = NewCondition {
        type_: SafeguardsStatus::READY,
        is_true: reason == IN_FORCE,
        reason,
        message: &message,
        observed_generation: safeguards.generation(),
    };
    let mut status = safeguards.status.clone();
    status.observed_generation = Some(safeguards.generation());
    status.conditions = vec![ready.after(&status.conditions)];
    if error.is_none() {
        status.last_valid_spec = Some(safeguards.fields());
    }
    // A conflict means that there is a newer version, and its watch event starts another pass.
    write_if_changed(cluster, safeguards, status).await.ignore_status(&[ApiError::CONFLICT, ApiError::NOT_FOUND])?;
    Ok(())
}

async fn write_if_changed(
    cluster: &Cluster,
    mut safeguards: DeploymentSafeguards,
    status: SafeguardsStatus,
) -> Result<(), ApiError> {
    if status != safeguards.status {
        safeguards.status = status;
        DeploymentSafeguards::api(cluster).replace_status(&safeguards).await?;
    }
    Ok(())
}
