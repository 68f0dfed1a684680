//! Keeps the certificate, the safeguards' registrations and the status in step with the configuration.

use std::sync::Once;
use std::time::Duration;

use cluster::registration::{self, Writer};
use cluster::{ApiError, Cluster, IgnoreStatus, with_causes};
use tokio::sync::Notify;

use super::backoff::WriteBackoff;
use super::rotation::{Rotation, RotationError};
use super::{RETRY_INTERVAL, status};
use crate::webhook::State;

/// The time for the kubelet to report this Pod ready, and for kube-proxy to route to it.
const UNTIL_ROUTED: Duration = Duration::from_millis(1500);
/// No event says that requests can reach this Pod, so the loop polls until they can.
const POLL_UNTIL_REACHABLE: Duration = Duration::from_millis(250);
/// No event says that an upgrade has ended, after which the registrations can get their token.
const POLL_UNTIL_UPGRADED: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum ReconcileError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Rotation(#[from] RotationError),
}

pub async fn run(cluster: &Cluster, state: &State, mut rotation: Rotation, needs_reconciling: &Notify) {
    let mut backoff = WriteBackoff::default();
    let warn_once = Once::new();
    loop {
        let is_reachable = is_reachable(state);
        let requeue_after = match reconcile(cluster, state, &mut rotation, is_reachable).await {
            Ok(has_written) => {
                backoff.pause(has_written).await;
                if !is_reachable {
                    POLL_UNTIL_REACHABLE
                } else if state.callers.is_open_to_all() {
                    warn_once.call_once(|| tracing::warn!("any Pod can call the webhook until its upgrade has ended"));
                    POLL_UNTIL_UPGRADED
                } else {
                    rotation.next_check()
                }
            }
            Err(error) => {
                tracing::warn!(error = with_causes(&error), "reconcile failed");
                backoff.pause(false).await;
                RETRY_INTERVAL
            }
        };
        _ = tokio::time::timeout(requeue_after, needs_reconciling.notified()).await;
    }
}

/// Returns whether a registration had to be written.
async fn reconcile(
    cluster: &Cluster,
    state: &State,
    rotation: &mut Rotation,
    is_reachable: bool,
) -> Result<bool, ReconcileError> {
    let certificate = rotation.ensure(cluster).await?;
    state.callers.set_seed(certificate.secret_uid.clone());
    let server_minor = cluster.server_minor().await?;
    state.cluster_state_mut().server_minor = server_minor;
    status::record_cluster_features(cluster).await.ignore_status(&[ApiError::CONFLICT])?;
    let has_written = registration::reconcile(cluster, Writer::Server { is_reachable }).await?;
    rotation.serve_once_trusted(certificate, state);
    state.ready.get_or_init(|| tracing::info!("ready"));
    status::record_readiness(cluster).await?;
    Ok(has_written)
}

/// Whether the Service routes the API server's requests to this Pod.
pub fn is_reachable(state: &State) -> bool {
    state.first_ready_probe.get().is_some_and(|probed| probed.elapsed() >= UNTIL_ROUTED)
}
