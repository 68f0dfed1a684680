//! What Kubernetes' controllers make from a stored workload. This shares no code with the product's own account of it.

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::api::dry_run::{Reply, User, Verb};
use crate::support::objects::Spoil;

/// The API server's answer to a controller.
pub struct Attempt {
    pub kind: String,
    pub reply: Reply,
}

/// Sends what the controllers would make, each as its own service account, and stops at the first refusal.
pub fn attempts(api: &Api, workload: &Value) -> Vec<Attempt> {
    let mut all = Vec::new();
    for (controller, object) in creations(workload) {
        let reply = api.dry_run(Verb::Create, &object, &User::controller(controller));
        let admitted = reply.is_admitted().then(|| reply.body.clone());
        all.push(Attempt { kind: object["kind"].as_str().unwrap().into(), reply });
        let Some(admitted) = admitted else { break };
        all.extend(attempts(api, &admitted));
    }
    all
}

/// Each object with the controller that makes it.
fn creations(workload: &Value) -> Vec<(&'static str, Value)> {
    let spec = &workload["spec"];
    let pod = || owned_by(workload, "v1", "Pod", &spec["template"]);
    match workload["kind"].as_str().unwrap() {
        "Deployment" => vec![("deployment-controller", replica_set(workload))],
        "ReplicaSet" => vec![("replicaset-controller", pod())],
        "ReplicationController" => vec![("replication-controller", pod())],
        "CronJob" => vec![("cronjob-controller", owned_by(workload, "batch/v1", "Job", &spec["jobTemplate"]))],
        "Job" => vec![("job-controller", pod())],
        "DaemonSet" => {
            let labels = json!({"controller-revision-hash": "5d8f7c9b6", "pod-template-generation": "1"});
            vec![("daemon-set-controller", pod().with(json!({"metadata": {"labels": labels}})))]
        }
        "StatefulSet" => {
            let labels = json!({"controller-revision-hash": "5d8f7c9b6", "apps.kubernetes.io/pod-index": "0",
                "statefulset.kubernetes.io/pod-name": workload["metadata"]["name"]});
            let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
            let mut objects: Vec<Value> = templates.map(|template| claim(workload, template)).collect();
            objects.push(pod().with(json!({"metadata": {"labels": labels}})));
            objects.into_iter().map(|object| ("statefulset-controller", object)).collect()
        }
        _ => Vec::new(),
    }
}

/// It takes its owner's name, which a message may quote.
fn owned_by(owner: &Value, api_version: &str, kind: &str, template: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"],
        "uid": metadata["uid"], "controller": true});
    json!({"apiVersion": api_version, "kind": kind, "spec": template["spec"], "metadata": {
        "name": metadata["name"], "namespace": metadata["namespace"], "ownerReferences": [reference],
        "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]}})
}

fn replica_set(deployment: &Value) -> Value {
    let spec = &deployment["spec"];
    let hash = json!({"pod-template-hash": "5d8f7c9b6"});
    let template = spec["template"].clone().with(json!({"metadata": {"labels": hash}}));
    let selector = spec["selector"].clone().with(json!({"matchLabels": hash}));
    let parts = json!({
        "metadata": {"labels": template["metadata"]["labels"], "annotations": deployment["metadata"]["annotations"]},
        "spec": {"replicas": spec["replicas"], "selector": selector, "template": template},
    });
    owned_by(deployment, "apps/v1", "ReplicaSet", &parts)
}

fn claim(stateful_set: &Value, template: &Value) -> Value {
    let labels = &stateful_set["spec"]["selector"]["matchLabels"];
    owned_by(stateful_set, "v1", "PersistentVolumeClaim", template)
        .with(json!({"metadata": {"ownerReferences": null, "labels": labels}}))
}
