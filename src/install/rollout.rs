//! Waits for the webhook's Pods, and says why when they do not start.

use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::Value;

use super::preflight::pods;
use super::{Hosting, Installer, POLL};
use crate::cluster::{ApiError, Cluster, Selection, items, text, types};
use crate::config::NAMESPACE;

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

/// Why a Pod is not running.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub problem: String,
    pub cure: &'static str,
    /// Whether waiting can help, as it does while an autoscaler adds a node.
    may_pass: bool,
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

const SEE_LOGS: &str = "See `kubectl logs --namespace safeguards-system deployment/safeguards`";

pub async fn diagnose(cluster: &Cluster, deployment: &Value) -> Result<Option<Obstacle>, ApiError> {
    let obstacle = |problem: String, cure: &'static str, may_pass: bool| Ok(Some(Obstacle { problem, cure, may_pass }));
    if let Some(failure) = condition(deployment, "ReplicaFailure", "True") {
        let cure = "Make room for the Pods in the namespace's quota, or exempt it from the policy that refused them";
        return obstacle(format!("a Pod was refused: {}", text(&failure["message"])), cure, false);
    }
    let (pods, wanted) = (cluster.list(&pods(), Selection::by_labels(POD_LABELS)).await?, Hosting::of(deployment));
    let is_current = |pod: &&Value| {
        pod["spec"]["containers"][0]["image"] == wanted.image.as_str() && pod["metadata"]["deletionTimestamp"].is_null()
    };
    for pod in pods.iter().filter(is_current).filter(|pod| condition(pod, "Ready", "True").is_none()) {
        let container = &pod["status"]["containerStatuses"][0];
        let (waiting, ended) = (&container["state"]["waiting"], &container["lastState"]["terminated"]);
        if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
            let cure = match wanted.host_port {
                Some(_) => "With --host-network each replica needs a node of its own: lower --replicas, or add a node",
                None => "Free some room on a Linux node, or add one",
            };
            return obstacle(format!("a Pod cannot be scheduled: {}", text(&unscheduled["message"])), cure, true);
        } else if text(&waiting["reason"]).contains("Image") {
            let cure = "Pass an --image or a --registry that the nodes can pull from, with --image-pull-secret if it \
                        is private";
            return obstacle(
                format!("its image cannot be pulled ({}): {}", text(&waiting["reason"]), text(&waiting["message"])),
                cure,
                false,
            );
        } else if !ended.is_null() && container["state"]["running"].is_null() {
            let said = text(&ended["message"]).trim().lines().last().unwrap_or_default();
            return obstacle(
                format!("it keeps exiting with code {} ({}) {said}", ended["exitCode"], text(&ended["reason"])),
                SEE_LOGS,
                false,
            );
        }
        let fields = format!(
            "type=Warning,reason!=Unhealthy,reason!=FailedScheduling,involvedObject.uid={}",
            text(&pod["metadata"]["uid"])
        );
        if let Some(event) = cluster
            .list(&types::EVENT.at(NAMESPACE, ""), Selection { fields: &fields, ..Selection::default() })
            .await?
            .last()
        {
            let cure = "See `kubectl describe pods --namespace safeguards-system`";
            return obstacle(
                format!("{}: {}", text(&event["reason"]), text(&event["message"])),
                cure,
                !text(&waiting["reason"]).ends_with("Error"),
            );
        }
    }
    Ok(None)
}

pub fn condition<'v>(object: &'v Value, kind: &str, status: &str) -> Option<&'v Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}
