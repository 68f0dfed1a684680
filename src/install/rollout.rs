//! Waits for the webhook's Pods.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;

use crate::hosting::deployment;
use crate::rollout_failures::{RolloutFailure, SEE_LOGS, diagnose};
use crate::{InstallError, Installer, POLL_INTERVAL};

/// Most rollouts finish sooner, and need no diagnosis.
const DIAGNOSE_AFTER: Duration = Duration::from_secs(3);
/// A failure that waiting will not mend still gets this long, which covers the kubelet's first retry.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default)]
pub struct Replicas {
    pub wanted: i32,
    pub ready: i32,
    /// Whether every Pod is from the current template.
    pub are_current: bool,
}

impl Replicas {
    pub fn of(deployment: &Deployment) -> Self {
        let status = deployment.status.clone().unwrap_or_default();
        let is_observed = status.observed_generation == deployment.metadata.generation;
        Self {
            wanted: deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0),
            ready: status.ready_replicas.unwrap_or(0),
            are_current: is_observed && status.updated_replicas.unwrap_or(0) == status.replicas.unwrap_or(0),
        }
    }

    fn are_rolled_out(self) -> bool {
        self.wanted > 0 && self.are_current && self.ready >= self.wanted
    }
}

impl Installer<'_> {
    pub(crate) async fn wait_for_pods(&self) -> Result<(), InstallError> {
        let Some(timeout) = self.timeout else { return Ok(()) };
        self.progress.step("Waiting for the webhook's Pods");
        let started = Instant::now();
        let mut failing_since: Option<Instant> = None;
        // The text of a problem varies from poll to poll, so its hint is what tells one problem from the next.
        let mut last_hint = "";
        loop {
            let deployment = deployment(self.cluster).get().await?.unwrap_or_default();
            let replicas = Replicas::of(&deployment);
            if replicas.are_rolled_out() {
                return Ok(());
            }
            let is_slow = started.elapsed() > DIAGNOSE_AFTER;
            let failure = if is_slow { diagnose(self.cluster, &deployment).await? } else { None };
            if let Some(RolloutFailure { problem, hint, may_be_temporary }) = failure.clone() {
                if may_be_temporary && replicas.are_current && replicas.ready > 0 {
                    let Replicas { ready, wanted, .. } = replicas;
                    self.progress.warn(&format!("only {ready} of {wanted} replicas run: {problem}"));
                    return Ok(());
                }
                if !may_be_temporary && failing_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER {
                    return Err(InstallError::RolloutFailed { problem, hint });
                }
                if hint != last_hint {
                    self.progress.warn(&problem);
                    last_hint = hint;
                }
            }
            if started.elapsed() > timeout {
                let RolloutFailure { problem, hint, .. } =
                    failure.unwrap_or_else(|| RolloutFailure::lasting("its Pods are not ready".into(), SEE_LOGS));
                return Err(InstallError::RolloutTimedOut { timeout, problem, hint });
            }
            tokio::time::sleep(if is_slow { POLL_INTERVAL * 4 } else { POLL_INTERVAL }).await;
        }
    }
}
