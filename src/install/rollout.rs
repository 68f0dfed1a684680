//! Waits for the webhook's Pods.

use std::time::{Duration, Instant};

use anyhow::bail;
use cluster::items;
use serde_json::Value;

use super::rollout_failures::{Obstacle, SEE_LOGS, diagnose};
use super::{Hosting, Installer, POLL};

pub const POD_LABELS: &str = "app.kubernetes.io/name=kubectl-safeguards";
/// Long enough for the kubelet's first retry.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default)]
pub struct Replicas {
    pub wanted: u64,
    pub ready: u64,
    /// Whether every Pod is from the current template.
    pub are_current: bool,
}

impl Replicas {
    pub fn of(deployment: &Value) -> Self {
        let count = |field: &str| deployment["status"][field].as_u64().unwrap_or_default();
        let is_observed = deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"];
        Self {
            wanted: deployment["spec"]["replicas"].as_u64().unwrap_or_default(),
            ready: count("readyReplicas"),
            are_current: is_observed && count("updatedReplicas") == count("replicas"),
        }
    }

    pub fn are_rolled_out(self) -> bool {
        self.are_current && self.ready >= self.wanted
    }
}

impl Installer<'_> {
    pub(super) async fn await_pods(&self) -> anyhow::Result<()> {
        let Some(timeout) = self.timeout else { return Ok(()) };
        self.progress.step("Waiting for the webhook's Pods");
        let (started, mut stuck_since, mut announced) = (Instant::now(), None::<Instant>, "");
        loop {
            let deployment = self.cluster.get(&Hosting::deployment()).await?.unwrap_or_default();
            let replicas = Replicas::of(&deployment);
            if replicas.are_rolled_out() && replicas.wanted > 0 {
                return Ok(());
            }
            let is_slow = started.elapsed() > Duration::from_secs(3);
            let obstacle = if is_slow { diagnose(self.cluster, &deployment).await? } else { None };
            if let Some(Obstacle { problem, cure, may_pass }) = &obstacle {
                if *may_pass && replicas.are_current && replicas.ready > 0 {
                    self.progress
                        .warn(&format!("only {} of {} replicas run: {problem}", replicas.ready, replicas.wanted));
                    return Ok(());
                } else if !may_pass && stuck_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    bail!("the webhook cannot start: {problem}\n{cure}");
                } else if std::mem::replace(&mut announced, cure) != *cure {
                    self.progress.warn(problem);
                }
            }
            if started.elapsed() > timeout {
                let (problem, cure) =
                    obstacle.map_or(("its Pods are not ready".into(), SEE_LOGS), |it| (it.problem, it.cure));
                bail!("the webhook did not start within {timeout:?}: {problem}\n{cure}");
            }
            tokio::time::sleep(if is_slow { POLL * 4 } else { POLL }).await;
        }
    }
}

pub fn condition<'v>(object: &'v Value, kind: &str, status: &str) -> Option<&'v Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}
