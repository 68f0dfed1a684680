//! Keeps the certificate, the safeguards' registrations and the status in step with the configuration.

use std::time::Duration;

use cluster::registration::{self, Writer};
use cluster::{ApiError, Cluster, Tolerate};
use tokio::sync::Notify;

use super::rotation::Rotation;
use super::{RETRY, status};
use crate::webhook::State;

/// For the kubelet to report this Pod ready, and kube-proxy to route to it.
const UNTIL_ROUTED: Duration = Duration::from_millis(1500);
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub async fn keep_registered(cluster: &Cluster, state: &State, mut rotation: Rotation, changed: &Notify) {
    let mut pacer = Pacer::default();
    loop {
        let is_reachable = is_reachable(state);
        let pass = async {
            let material = rotation.ensure(cluster).await?;
            let server_minor = cluster.server_minor().await?;
            state.cluster_state_mut().server_minor = server_minor;
            status::record_surroundings(cluster).await.tolerate(&[ApiError::CONFLICT])?;
            let has_written = registration::reconcile(cluster, Writer::Server { is_reachable }).await?;
            rotation.serve_once_trusted(material, state);
            state.ready.get_or_init(|| tracing::info!("ready"));
            status::update(cluster).await?;
            anyhow::Ok(has_written)
        };
        let next = match pass.await {
            Ok(has_written) => {
                pacer.pause(has_written).await;
                if is_reachable { rotation.next_check() } else { Duration::from_millis(250) }
            }
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "upkeep failed");
                pacer.pause(false).await;
                RETRY
            }
        };
        _ = tokio::time::timeout(next, changed.notified()).await;
    }
}

pub fn is_reachable(state: &State) -> bool {
    state.first_ready_probe.get().is_some_and(|probed| probed.elapsed() >= UNTIL_ROUTED)
}

/// Slows down where something else keeps rewriting a registration.
#[derive(Default)]
pub struct Pacer {
    writes_in_a_row: u32,
}

impl Pacer {
    pub async fn pause(&mut self, has_written: bool) {
        self.writes_in_a_row = if has_written { self.writes_in_a_row + 1 } else { 0 };
        tokio::time::sleep((Duration::from_millis(20) * 2_u32.pow(self.writes_in_a_row.min(10))).min(MAX_PAUSE)).await;
    }
}
