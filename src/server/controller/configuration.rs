//! Keeps this replica's configuration current.

use std::time::Duration;

use cluster::{Cluster, DeploymentSafeguards};
use tokio::sync::Notify;

use super::RETRY_INTERVAL;
use crate::webhook::State;

/// Any review can ask for a read, so this bounds the requests that reviews cause.
const MIN_BETWEEN_READS: Duration = Duration::from_millis(20);

/// Reads the configuration whenever `state.reload` is notified. The watch does that, and so does a review whose URL
/// names a newer generation, because a watch can lag.
pub async fn run(cluster: &Cluster, state: &State, loaded: &Notify) {
    let mut loaded_version = None;
    loop {
        match DeploymentSafeguards::read(cluster).await {
            Ok(safeguards) => {
                let version = safeguards.as_ref().map(|found| (found.metadata.uid.clone(), found.generation()));
                if version != loaded_version {
                    load(state, safeguards.as_ref());
                    loaded_version = version;
                }
                state.metrics.audit.set(safeguards.as_ref().and_then(DeploymentSafeguards::audit));
                loaded.notify_one();
                tokio::time::sleep(MIN_BETWEEN_READS).await;
                state.reload.notified().await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the configuration");
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
    }
}

fn load(state: &State, safeguards: Option<&DeploymentSafeguards>) {
    let generation = safeguards.map_or(0, DeploymentSafeguards::generation);
    match safeguards.and_then(DeploymentSafeguards::error) {
        Some(error) => tracing::error!(generation, %error, "invalid configuration; the last valid one stays in force"),
        None => tracing::info!(generation, "configuration loaded"),
    }
    state.load(safeguards.and_then(DeploymentSafeguards::configuration_in_force), generation);
    state.groups.relist.notify_one();
}
