//! Finds out why the webhook's Pods do not start, and what the user can do about it.

use admission::config::NAMESPACE;
use cluster::{ApiError, Cluster, ListOptions, POD_SELECTOR, types};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodCondition};

use crate::Hosting;
use crate::hosting::pods;

pub const SEE_LOGS: &str = "See `kubectl logs --namespace safeguards-system deployment/safeguards`";

#[derive(Clone, Debug, PartialEq)]
pub struct RolloutFailure {
    pub problem: String,
    pub hint: &'static str,
    /// Whether waiting can help, as it does while an autoscaler adds a node.
    pub may_be_temporary: bool,
}

impl RolloutFailure {
    pub fn lasting(problem: String, hint: &'static str) -> Self {
        Self { problem, hint, may_be_temporary: false }
    }
}

pub async fn diagnose(cluster: &Cluster, deployment: &Deployment) -> Result<Option<RolloutFailure>, ApiError> {
    if let Some(failure) = refused_pod(deployment) {
        return Ok(Some(failure));
    }
    let hosting = Hosting::of(deployment);
    let pods = cluster.list_as(&pods(), ListOptions::by_labels(POD_SELECTOR), |pod: Pod| pod).await?;
    for pod in pods.iter().filter(|pod| is_current(pod, &hosting) && condition(pod, "Ready", "True").is_none()) {
        if let Some(failure) = unscheduled(pod, &hosting).or_else(|| failing_container(pod)) {
            return Ok(Some(failure));
        }
        if let Some(failure) = latest_warning(cluster, pod).await? {
            return Ok(Some(failure));
        }
    }
    Ok(None)
}

fn refused_pod(deployment: &Deployment) -> Option<RolloutFailure> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let failure =
        conditions.iter().find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")?;
    let hint = "Make room for the Pods in the namespace's quota, or exempt it from the policy that refused them";
    Some(RolloutFailure::lasting(format!("a Pod was refused: {}", or_empty(&failure.message)), hint))
}

fn unscheduled(pod: &Pod, hosting: &Hosting) -> Option<RolloutFailure> {
    let message = or_empty(&condition(pod, "PodScheduled", "False")?.message);
    let hint = if hosting.host_network {
        "With --host-network each replica needs a node of its own: lower --replicas, or add a node"
    } else {
        "Free some room on a Linux node, or add one"
    };
    Some(RolloutFailure { problem: format!("a Pod cannot be scheduled: {message}"), hint, may_be_temporary: true })
}

fn failing_container(pod: &Pod) -> Option<RolloutFailure> {
    let container = container_status(pod)?;
    let state = container.state.clone().unwrap_or_default();
    let waiting = state.waiting.unwrap_or_default();
    let reason = or_empty(&waiting.reason);
    if reason.contains("Image") {
        let problem = format!("its image cannot be pulled ({reason}): {}", or_empty(&waiting.message));
        let hint = "Pass an --image or a --registry that the nodes can pull from, with --image-pull-secret if it is \
                    private";
        return Some(RolloutFailure::lasting(problem, hint));
    }
    if state.running.is_some() {
        return None;
    }
    let exit = container.last_state.as_ref()?.terminated.as_ref()?;
    let last_line = or_empty(&exit.message).trim().lines().last().unwrap_or_default();
    let problem = format!("it keeps exiting with code {} ({}) {last_line}", exit.exit_code, or_empty(&exit.reason));
    Some(RolloutFailure::lasting(problem, SEE_LOGS))
}

/// Some failures, such as a missing network or volume, show only in events.
async fn latest_warning(cluster: &Cluster, pod: &Pod) -> Result<Option<RolloutFailure>, ApiError> {
    let uid = or_empty(&pod.metadata.uid);
    let fields = format!("type=Warning,reason!=Unhealthy,reason!=FailedScheduling,involvedObject.uid={uid}");
    let options = ListOptions { fields: &fields, ..ListOptions::default() };
    let events = cluster.list_as(&types::of::<Event>().at(NAMESPACE, ""), options, |event: Event| event).await?;
    let waiting = container_status(pod).and_then(|container| container.state.as_ref()?.waiting.as_ref());
    Ok(events.last().map(|event| RolloutFailure {
        problem: format!("{}: {}", or_empty(&event.reason), or_empty(&event.message)),
        hint: "See `kubectl describe pods --namespace safeguards-system`",
        may_be_temporary: !waiting.is_some_and(|waiting| or_empty(&waiting.reason).ends_with("Error")),
    }))
}

/// Whether the Pod is one that the rollout is waiting for, and not one that it replaces.
fn is_current(pod: &Pod, hosting: &Hosting) -> bool {
    let image = pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_ref());
    image == Some(&hosting.image) && pod.metadata.deletion_timestamp.is_none()
}

fn condition<'p>(pod: &'p Pod, type_: &str, status: &str) -> Option<&'p PodCondition> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == type_ && condition.status == status)
}

fn container_status(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()
}

fn or_empty(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}
