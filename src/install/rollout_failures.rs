//! Why the webhook's Pods do not start, and the cure.

use admission::config::NAMESPACE;
use cluster::{ApiError, Cluster, Selection, text, types};
use serde_json::Value;

use super::Hosting;
use super::preflight::pods;
use super::rollout::{POD_LABELS, condition};

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub problem: String,
    pub cure: &'static str,
    /// Whether waiting can help, as it does while an autoscaler adds a node.
    pub may_pass: bool,
}

pub const SEE_LOGS: &str = "See `kubectl logs --namespace safeguards-system deployment/safeguards`";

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
