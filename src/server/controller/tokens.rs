//! Keeps this replica's list of the registered tokens current.

use cluster::registration::{self, Registration};
use cluster::{ApiError, Cluster};
use tokio::sync::Notify;

use super::RETRY_INTERVAL;
use crate::webhook::State;

/// Reads the registrations whenever their watches notify `state.callers.reload`.
pub async fn run(cluster: &Cluster, state: &State, loaded: &Notify) {
    loop {
        match read(cluster, state).await {
            Ok(()) => {
                loaded.notify_one();
                state.callers.reload.notified().await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the registrations");
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
    }
}

async fn read(cluster: &Cluster, state: &State) -> Result<(), ApiError> {
    let reads = registration::addresses().map(|address| Registration::read(cluster, address));
    let registrations = futures::future::try_join_all(reads).await?;
    state.callers.set_registered(registrations.iter().flat_map(Registration::tokens));
    Ok(())
}
