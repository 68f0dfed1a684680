//! Checks that come before any change, so that a refusal leaves nothing half done.

use cluster::{Address, ApiError, Cluster, DeploymentSafeguards, IgnoreStatus, registration};
use futures::future::try_join_all;

use crate::hosting::pods;
use crate::{Hosting, InstallError, installation};

/// Kubernetes 1.28 is the first to have `matchConditions` on by default.
pub(crate) const OLDEST_MINOR: u32 = 28;

/// The verbs that a command needs on one object or collection.
struct Permission {
    verbs: &'static [&'static str],
    address: Address,
}

pub async fn for_install(cluster: &Cluster) -> Result<(), InstallError> {
    if let Some(minor) = cluster.server_minor().await?
        && minor < OLDEST_MINOR
    {
        return Err(InstallError::ClusterTooOld { minor });
    }
    let manifests = installation(&Hosting { image: "unused:0".into(), ..Hosting::default() });
    let mut needed = Vec::new();
    for manifest in &manifests {
        needed.push(Permission { verbs: &["get", "create", "patch"], address: manifest.address.clone() });
    }
    needed.push(Permission { verbs: &["get", "create", "patch", "update"], address: DeploymentSafeguards::address() });
    needed.push(Permission { verbs: &["list"], address: pods() });
    require(cluster, &needed).await?;
    // The API server also refuses a role that grants more than its author has, which only a dry run reveals.
    for manifest in manifests.iter().filter(|manifest| manifest.is("ClusterRole")) {
        cluster.dry_run_apply(&manifest.address, &manifest.object).await.ignore_status(&[ApiError::CONFLICT])?;
    }
    Ok(())
}

pub async fn for_removal(cluster: &Cluster) -> Result<(), InstallError> {
    let installed = installation(&Hosting::default()).into_iter().map(|manifest| manifest.address);
    let mut needed = Vec::new();
    for address in installed.chain(registration::addresses()) {
        needed.push(Permission { verbs: &["delete"], address });
    }
    needed.push(Permission { verbs: &["patch"], address: DeploymentSafeguards::address() });
    needed.push(Permission { verbs: &["deletecollection"], address: pods() });
    require(cluster, &needed).await
}

async fn require(cluster: &Cluster, needed: &[Permission]) -> Result<(), InstallError> {
    let missing = try_join_all(needed.iter().map(|permission| describe_if_missing(cluster, permission))).await?;
    let missing: Vec<String> = missing.into_iter().flatten().collect();
    if missing.is_empty() { Ok(()) } else { Err(InstallError::MissingPermissions(missing)) }
}

/// Returns a line such as "create, patch Namespace safeguards-system".
async fn describe_if_missing(cluster: &Cluster, permission: &Permission) -> Result<Option<String>, ApiError> {
    let Permission { verbs, address } = permission;
    let answers = try_join_all(verbs.iter().map(|verb| cluster.can_i(verb, address))).await?;
    let denied: Vec<&str> =
        verbs.iter().zip(answers).filter(|(_, is_allowed)| !is_allowed).map(|(verb, _)| *verb).collect();
    Ok(if denied.is_empty() { None } else { Some(format!("{} {address}", denied.join(", "))) })
}
