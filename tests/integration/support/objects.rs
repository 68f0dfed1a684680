//! Objects that pass every rule at Restricted and can run on the test cluster, for tests to spoil.

use serde_json::{Value, json};

pub const IDLE: &str = "localhost:5000/idle:1.0";

pub fn pod_spec() -> Value {
    let probe = json!({"exec": {"command": ["/bin/busybox", "true"]}, "periodSeconds": 30});
    json!({
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}],
        "containers": [{
            "name": "main", "image": IDLE, "livenessProbe": probe, "readinessProbe": probe,
            "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

pub fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": pod_spec()})
}

/// With no replicas.
pub fn deployment(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": 0, "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec()}}})
}

pub fn daemon_set(name: &str) -> Value {
    deployment(name).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}))
}

pub fn job(name: &str) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod_spec()}}})
        .with_pod(json!({"restartPolicy": "Never"}))
        .with_container(json!({"command": ["/bin/busybox", "true"], "livenessProbe": null, "readinessProbe": null}))
}

pub fn service(name: &str, app: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": {"app": app}, "ports": [{"port": 80}]}})
}

pub fn storage_class(provisioner: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, "provisioner": provisioner})
}

pub fn limit_range(limits: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}, "spec": {"limits": [limits]}})
}

/// `labels` is like `enforce=baseline warn-version=v1.30`, without the prefix.
pub fn namespace(name: &str, labels: &str) -> Value {
    let mut object =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"test": "yes"}}});
    for (key, value) in labels.split_whitespace().filter_map(|label| label.split_once('=')) {
        object["metadata"]["labels"][format!("pod-security.kubernetes.io/{key}")] = value.into();
    }
    object
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

pub fn review(object: &Value) -> Value {
    let (group, version) = object["apiVersion"].as_str().unwrap().rsplit_once('/').unwrap_or(("", "v1"));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "uid-1", "kind": {"group": group, "version": version, "kind": object["kind"]}, "namespace": "shop",
        "name": object["metadata"]["name"], "operation": "CREATE", "userInfo": {"username": "alice"}, "object": object}})
}

/// JSON merge patches at three depths.
pub trait Spoil: Sized {
    fn with(self, patch: Value) -> Self;
    fn with_pod(self, patch: Value) -> Self;
    fn with_container(self, patch: Value) -> Self;

    fn replicas(self, count: u32) -> Self {
        self.with(json!({"spec": {"replicas": count}}))
    }

    fn image(self, image: &str) -> Self {
        self.with_container(json!({"image": image}))
    }

    fn privileged(self) -> Self {
        self.with_container(json!({"securityContext": {"privileged": true, "allowPrivilegeEscalation": null}}))
    }

    /// With no resources and no placement, so that both mutators act.
    fn bare(self) -> Self {
        self.with_container(json!({"resources": null})).with_pod(json!({"topologySpreadConstraints": null}))
    }
}

fn pod_spec_of(object: &mut Value) -> &mut Value {
    if object["kind"] == "Pod" { &mut object["spec"] } else { &mut object["spec"]["template"]["spec"] }
}

impl Spoil for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn with_pod(mut self, patch: Value) -> Self {
        json_patch::merge(pod_spec_of(&mut self), &patch);
        self
    }

    fn with_container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut pod_spec_of(&mut self)["containers"][0], &patch);
        self
    }
}
