//! Random manifests that Kubernetes' own validation accepts, so that only admission can refuse them.

use serde_json::{Value, json};

use super::some_of;
use crate::support::Random;
use crate::support::objects::{IDLE, Spoil};

pub const WORKLOADS: [&str; 8] =
    ["Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"];
pub const OTHER_KINDS: [&str; 5] = ["Service", "ConfigMap", "StorageClass", "Node", "Namespace"];

/// Each namespace has a stored Service for each of these values of the label `app`.
pub const SERVED_APPS: [&str; 2] = ["served-a", "served-b"];

pub fn is_namespaced(kind: &str) -> bool {
    !matches!(kind, "StorageClass" | "Node" | "Namespace")
}

/// A JSON pointer to what holds the Pod's `metadata` and `spec`.
pub fn template_pointer(kind: &str) -> &'static str {
    match kind {
        "Pod" => "",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

/// A field that is left out is `null` until [`without_nulls`], so that a JSON pointer can reach it.
pub fn manifest(random: &mut Random, kind: &str, namespace: &str, name: &str) -> Value {
    let rarity = random.pick(&[3, 6, 12, 40]);
    let mut generator = Generator { random, rarity, name };
    let mut object = match kind {
        "Service" => generator.service(),
        "ConfigMap" => json!({"apiVersion": "v1", "data": {"key": "value"}}),
        "StorageClass" => generator.storage_class(),
        "Node" => generator.node(),
        "Namespace" => generator.namespace(),
        _ => generator.workload(kind),
    };
    object["kind"] = kind.into();
    let metadata = &mut object["metadata"];
    if metadata.is_null() {
        *metadata = generator.metadata();
    }
    metadata["name"] = name.into();
    if is_namespaced(kind) {
        metadata["namespace"] = namespace.into();
        let owner =
            json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true});
        metadata["ownerReferences"] = if generator.random.one_in(4) { json!([owner]) } else { Value::Null };
    }
    object
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(present.map(|(key, value)| (key, without_nulls(value))).collect())
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}

struct Generator<'g> {
    random: &'g mut Random,
    /// One field in this many departs from good practice.
    rarity: usize,
    name: &'g str,
}

impl Generator<'_> {
    fn any(&mut self, choices: Value) -> Value {
        self.random.pick(choices.as_array().unwrap())
    }

    /// Usually the first.
    fn mostly(&mut self, choices: Value) -> Value {
        if self.random.one_in(self.rarity) { self.any(choices) } else { choices[0].clone() }
    }

    fn labels(&mut self) -> Value {
        json!({
            "team": self.any(json!(["shop", "shop", "data", null])),
            "tier": self.any(json!(["front", "back", null])),
            "kubernetes.azure.com/managedby": self.mostly(json!([null, null, "aks", "me"])),
        })
    }

    fn metadata(&mut self) -> Value {
        let labels = if self.random.one_in(4) { Value::Null } else { self.labels() };
        json!({"labels": labels, "annotations": self.any(json!([null, null, {}, {"example.com/debug": "on"}]))})
    }

    fn service(&mut self) -> Value {
        let app = self.any(json!([self.name, SERVED_APPS[0], SERVED_APPS[1]]));
        let port = self.any(json!([{"port": 80}, {"port": 80, "targetPort": 8080}, {"port": 8080, "targetPort": 80},
            {"port": 80, "protocol": "UDP"}, {"port": 80, "targetPort": "http"}]));
        json!({"apiVersion": "v1", "spec": {
            "selector": {"app": app}, "ports": [port], "clusterIP": self.mostly(json!([null, "None"]))}})
    }

    fn storage_class(&mut self) -> Value {
        let provisioner = self.any(json!(["disk.csi.azure.com", "kubernetes.io/azure-disk", "kubernetes.io/aws-ebs"]));
        json!({"apiVersion": "storage.k8s.io/v1", "provisioner": provisioner})
    }

    fn node(&mut self) -> Value {
        let labels = self.any(json!([null, null, {"disk": "ssd"}, {"node-role.kubernetes.io/worker": ""},
            {"kubernetes.azure.com/mode": "user"}, {"kubernetes.azure.com/mode": "system"}]));
        let keys = some_of(self.random, 3, &["CriticalAddonsOnly", "dedicated", "node.kubernetes.io/example"]);
        let taints: Vec<Value> = keys.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        json!({"apiVersion": "v1", "metadata": {"labels": labels},
            "spec": {"taints": taints, "unschedulable": self.mostly(json!([null, true]))}})
    }

    fn namespace(&mut self) -> Value {
        let mut metadata = self.metadata();
        let labels = &mut metadata["labels"];
        labels["test"] = "yes".into();
        labels["stage"] = self.any(json!([null, "test", "live"]));
        labels["pod-security.kubernetes.io/enforce"] = self.any(json!([null, "baseline", "restricted"]));
        labels["pod-security.kubernetes.io/warn-version"] = self.any(json!([null, "v1.30"]));
        json!({"apiVersion": "v1", "metadata": metadata})
    }

    fn workload(&mut self, kind: &str) -> Value {
        let mut template = self.metadata();
        template["labels"]["id"] = self.name.into();
        template["labels"][self.random.pick(&["app", "app.kubernetes.io/name", "part-of"])] = self.name.into();
        let mut template = json!({"metadata": template, "spec": self.pod_spec()});
        template["spec"]["restartPolicy"] = match kind {
            "Job" | "CronJob" => self.any(json!(["Never", "OnFailure"])),
            "Pod" => self.any(json!([null, null, "Always", "Never"])),
            _ => Value::Null,
        };
        if matches!(kind, "Job" | "CronJob") && self.random.one_in(3) {
            template["metadata"]["labels"] = Value::Null;
        }
        let selector = json!({"matchLabels": {"id": self.name}});
        let replicas = self.any(json!([null, 0, 1, 3]));
        let spec = match kind {
            "Pod" => return json!({"apiVersion": "v1", "metadata": template["metadata"], "spec": template["spec"]}),
            "Job" => json!({"suspend": true, "template": template}),
            "CronJob" => {
                let job = json!({"metadata": self.metadata(), "spec": {"template": template}});
                json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": job})
            }
            "DaemonSet" => json!({"selector": selector, "template": template}),
            "ReplicationController" => {
                json!({"replicas": replicas, "selector": self.any(json!([null, {"id": self.name}])), "template": template})
            }
            "StatefulSet" => {
                let claim = json!({"metadata": {"name": "data", "labels": self.labels()}, "spec": {
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": self.any(json!(["100Mi", "2Gi", "10Gi"]))}}}});
                let claims = self.any(json!([null, [claim], [claim]]));
                json!({"replicas": replicas, "selector": selector, "template": template, "volumeClaimTemplates": claims})
            }
            _ => json!({"replicas": replicas, "selector": selector, "template": template}),
        };
        let api_version = match kind {
            "Job" | "CronJob" => "batch/v1",
            "ReplicationController" => "v1",
            _ => "apps/v1",
        };
        json!({"apiVersion": api_version, "spec": spec})
    }

    fn pod_spec(&mut self) -> Value {
        let mut containers = vec![self.container("web", 8080)];
        if self.random.one_in(3) {
            containers.push(self.container("proxy", 9090));
        }
        let mut init_containers = Vec::new();
        for name in some_of(self.random, 6, &["agent", "migrate"]) {
            let mut container = self.container(name, 7070);
            container = container.with(json!({"ports": null, "livenessProbe": null, "readinessProbe": null}));
            container["restartPolicy"] = self.any(json!([null, "Always"]));
            init_containers.push(container);
        }
        let selector = json!({"matchLabels": {"id": self.name}});
        let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": selector}]});
        let total = json!({"cpu": "16", "memory": "32Gi"});
        json!({
            // No Node has this label, so a stored Pod never starts.
            "nodeSelector": {"pool": "none"},
            "containers": containers,
            "initContainers": init_containers,
            "dnsPolicy": self.any(json!([null, "ClusterFirst"])),
            "hostNetwork": self.mostly(json!([null, false, true])),
            "hostPID": self.mostly(json!([null, false, true])),
            "securityContext": {
                "runAsNonRoot": self.mostly(json!([true, null, false])),
                "seccompProfile": self.mostly(json!([{"type": "RuntimeDefault"}, null, {"type": "Unconfined"}])),
            },
            "volumes": self.mostly(json!([null, [{"name": "v"}], [{"name": "v", "hostPath": {"path": "/var/log"}}],
                [{"name": "v", "nfs": {"server": "files", "path": "/"}}]])),
            "topologySpreadConstraints": self.any(json!([null, [], [spread]])),
            "affinity": self.mostly(json!([null, {}, {"podAntiAffinity": {}}, {"podAntiAffinity": apart}])),
            "resources": self.mostly(json!([null, null, {"limits": total}, {"limits": {"cpu": 16}}, {"requests": total, "limits": total}])),
        })
    }

    fn container(&mut self, name: &str, port: u16) -> Value {
        let probe = json!({"tcpSocket": {"port": port}});
        let mut context = self.mostly(json!([{"allowPrivilegeEscalation": false}, {}, {"privileged": true},
            {"allowPrivilegeEscalation": false, "runAsUser": 0}]));
        context["capabilities"] =
            self.mostly(json!([{"drop": ["ALL"]}, null, {"drop": ["ALL"], "add": ["NET_ADMIN"]}]));
        json!({
            "name": name,
            "image": self.mostly(json!([IDLE, "nginx", "nginx:1.27", "localhost:5000/idle:latest", "quay.io/team/app:2"])),
            "ports": self.any(json!([null, [{"containerPort": port}]])),
            "env": self.any(json!([null, [{"name": "MODE", "value": "a"}], [{"name": "MODE", "value": ""}]])),
            "livenessProbe": self.mostly(json!([probe, null])),
            "readinessProbe": self.mostly(json!([probe, null])),
            "securityContext": context,
            "resources": self.resources(),
        })
    }

    fn resources(&mut self) -> Value {
        match self.random.below(6) {
            0 => return self.any(json!([null, {}])),
            1 | 2 => {
                return json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "0.5", "memory": "512Mi"}});
            }
            _ => {}
        }
        let mut resources = json!({});
        // From small to large, so that a limit is never below its request.
        let cpu = json!(["10m", "50m", "100m", 0.25, "1000m", 2]);
        let memory = json!(["16Mi", "64Mi", "100Mi", "300M", "0.5Gi", "3072Mi"]);
        for (resource, amounts) in [("cpu", cpu), ("memory", memory)] {
            let request = self.random.below(6);
            let limit = request + self.random.below(6 - request);
            if !self.random.one_in(3) {
                resources["requests"][resource] = amounts[request].clone();
            }
            if self.random.one_in(2) {
                resources["limits"][resource] = amounts[limit].clone();
            }
        }
        resources
    }
}
