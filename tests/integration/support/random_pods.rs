//! Seeded Pods and workloads that break several Pod Security checks at once, and namespaces to send them to.

use serde_json::{Value, json};

use super::Random;
use super::objects::{Spoil, deployment, namespace};

pub const COUNT: usize = 2400;

pub fn namespaces() -> Vec<Value> {
    let mut random = Random(7);
    let versions = [
        "latest", "v1.0", "v1.7", "v1.8", "v1.18", "v1.19", "v1.22", "v1.23", "v1.24", "v1.25", "v1.28", "v1.31",
        "v1.33", "v1.34", "v1.37",
    ];
    let labels = |index: usize| {
        let mut labels = format!(
            "enforce={} enforce-version={}",
            ["baseline", "restricted"][index % 2],
            versions[index / 2 % versions.len()]
        );
        for (key, values) in [
            ("enforce", &["privileged"][..]),
            ("warn", &["privileged", "baseline", "restricted"]),
            ("warn-version", &versions),
            ("audit", &["restricted"]),
        ] {
            labels.extend((index >= 30 && random.one_in(2)).then(|| format!(" {key}={}", random.pick(values))));
        }
        namespace(&format!("random-{index}"), &labels)
    };
    (0..44).map(labels).collect()
}

pub fn objects(namespaces: &[Value]) -> Vec<Value> {
    let mut random = Random(1);
    let object = |index: usize| {
        let (rarity, namespace) = (random.pick(&[2, 4, 12, 60]), random.pick(namespaces)["metadata"]["name"].clone());
        let template = Dice { random: &mut random, rarity }.template();
        let object = match random.below(8) {
            0 | 1 => deployment("a")
                .with(json!({"spec": {"template": {"spec": null}}}))
                .with(json!({"spec": {"template": template}})),
            2 => json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"schedule": "0 0 * * *",
                        "jobTemplate": {"spec": {"template": template.with(json!({"spec": {"restartPolicy": "Never"}}))}}}}),
            3 if index.is_multiple_of(3) => json!({"apiVersion": "v1", "kind": "PodTemplate", "template": template}),
            _ => template.with(json!({"apiVersion": "v1", "kind": "Pod"})),
        };
        object.with(json!({"metadata": {"name": format!("o{index}"), "namespace": namespace}}))
    };
    (0..COUNT).map(object).collect()
}

struct Dice<'r> {
    random: &'r mut Random,
    /// One field in this many is spoilt.
    rarity: usize,
}

impl Dice<'_> {
    /// Usually the first.
    fn mostly(&mut self, choices: Value) -> Value {
        let choices = choices.as_array().unwrap();
        if self.random.one_in(self.rarity) { self.random.pick(choices) } else { choices[0].clone() }
    }

    fn context(&mut self, is_windows: bool) -> Value {
        let common = json!({"runAsNonRoot": self.mostly(json!([true, null, null, false]))});
        if is_windows {
            return common;
        }
        let profiles =
            |first: Value| json!([first, null, {"type": "Unconfined"}, {"type": "Localhost", "localhostProfile": "p"}]);
        common.with(json!({
            "runAsUser": self.mostly(json!([null, 0, 1000])),
            "seccompProfile": self.mostly(profiles(json!({"type": "RuntimeDefault"}))),
            "appArmorProfile": self.mostly(profiles(Value::Null)),
            "seLinuxOptions": self.mostly(json!([null, {"type": "spc_t"}, {"type": "container_engine_t"}, {"user": "u", "type": "a"}, {"role": "r"}, {"level": "s0"}])),
        }))
    }

    fn container(&mut self, name: &str, port: usize, spec: &Value) -> Value {
        let is_windows = spec["os"]["name"] == "windows";
        let mut context = self.context(is_windows);
        if !is_windows {
            context = context.with(self.mostly(json!([{"allowPrivilegeEscalation": false}, {}, {"allowPrivilegeEscalation": true}, {"privileged": true}])));
            let add = self.mostly(json!([[], ["NET_BIND_SERVICE"], ["SYS_TIME", "CHOWN"], ["NET_RAW", "NET_ADMIN"]]));
            context["capabilities"] = json!({"add": add, "drop": self.mostly(json!([["ALL"], [], ["all"]]))});
            context["procMount"] = if spec["hostUsers"] == false {
                self.random.pick(&[json!("Unmasked"), Value::Null])
            } else {
                Value::Null
            };
        }
        let handlers =
            json!([null, {"httpGet": {"host": name, "port": 1}}, {"tcpSocket": {"host": "10.0.0.1", "port": 1}}]);
        let mut container = json!({"name": name, "image": "a:1", "securityContext": context,
            "ports": [{"containerPort": port, "hostPort": self.mostly(json!([0, port]))}]});
        if !name.starts_with("init") {
            container = container.with(json!({"livenessProbe": self.mostly(handlers.clone()), "lifecycle": {"preStop": self.mostly(handlers)}}));
        }
        container
    }

    fn template(&mut self) -> Value {
        let host_process = json!({"hostNetwork": true, "os": {"name": "windows"}, "securityContext": {"windowsOptions": {"hostProcess": true}}});
        let mut spec = self.mostly(json!([{}, {"hostNetwork": true}, {"hostPID": true, "hostIPC": true}, {"hostUsers": false}, {"os": {"name": "windows"}}, host_process]));
        let is_windows = spec["os"]["name"] == "windows";
        let context = self.context(is_windows);
        spec = spec.with(json!({"securityContext": context}));
        if !is_windows && spec["hostNetwork"] != true {
            let names = self.mostly(json!([
                [],
                ["net.ipv4.tcp_rmem", "net.core.somaxconn"],
                ["net.ipv4.tcp_keepalive_time"],
                ["net.ipv4.tcp_notsent_lowat"]
            ]));
            spec["securityContext"]["sysctls"] =
                names.as_array().unwrap().iter().map(|name| json!({"name": name, "value": "1"})).collect();
        }
        let sources = json!([{}, {"hostPath": {"path": "/"}}, {"nfs": {"server": "a", "path": "/"}}, {"gcePersistentDisk": {"pdName": "a"}}, {"configMap": {"name": "a"}}]);
        spec["volumes"] = ["z", "m", "a"].map(|name| self.mostly(sources.clone()).with(json!({"name": name}))).into();
        for (field, names) in [
            ("initContainers", &[("init-z", 9), ("init-a", 10)][..]),
            ("containers", &[("web", 80), ("api", 443), ("db", 1000)]),
        ] {
            let count = self.random.below(names.len()) + usize::from(field == "containers");
            spec[field] = names[..count].iter().map(|(name, port)| self.container(name, *port, &spec)).collect();
        }
        let annotations = self.mostly(json!([{},
            {"container.apparmor.security.beta.kubernetes.io/web": "unconfined"},
            {"container.apparmor.security.beta.kubernetes.io/web": "runtime/default"},
            {"seccomp.security.alpha.kubernetes.io/pod": "unconfined", "container.seccomp.security.alpha.kubernetes.io/web": "unconfined"}]));
        // The API server wants annotations and fields to agree.
        for field in [("apparmor", "appArmorProfile"), ("seccomp", "seccompProfile")]
            .iter()
            .filter(|(word, _)| annotations.to_string().contains(word))
        {
            spec["securityContext"][field.1] = Value::Null;
            spec["containers"][0]["securityContext"][field.1] = Value::Null;
        }
        json!({"metadata": {"annotations": annotations}, "spec": spec})
    }
}
