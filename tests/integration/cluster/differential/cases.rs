//! Creations, and updates to objects that are stored first.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::manifests::{OTHER_KINDS, SERVED_APPS, WORKLOADS, manifest, template_pointer, without_nulls};
use super::namespaces::{EMPTY, SITES};
use super::some_of;
use crate::support::api::dry_run::Verb;
use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, list, namespace, service};
use crate::support::run::piped;
use crate::support::{Random, Run};

const STORED_PER_ROUND: usize = 45;

#[derive(Clone)]
pub struct Case {
    pub verb: Verb,
    /// What `dry-run` reads.
    pub manifest: Value,
    /// What admission gets. For an update, that is what `kubectl apply` makes of the manifest and the stored object.
    pub sent: Value,
}

impl Case {
    pub fn kind(&self) -> &str {
        self.manifest["kind"].as_str().unwrap()
    }

    pub fn name(&self) -> &str {
        self.manifest["metadata"]["name"].as_str().unwrap()
    }

    /// "" for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.manifest["metadata"]["namespace"].as_str().unwrap_or_default()
    }
}

pub struct Cases {
    updates: Vec<Case>,
    names_used: usize,
}

impl Cases {
    /// Stores objects as they were written and as the mutators leave them, by client-side and by server-side apply.
    /// This comes before any LimitRange, label or group, so the objects may break those too.
    pub fn store(cluster: &Cluster, random: &mut Random) -> Self {
        let mut cases = Self { updates: Vec::new(), names_used: 0 };
        let mut edits = [("apply", Vec::new()), ("apply --server-side", Vec::new())];
        for rules in [json!({}), json!({"resource-requests": "Enforce", "anti-affinity": "Enforce"})] {
            cluster.replace_spec(json!({"level": "Warn", "rules": rules, "auditInterval": "0"}));
            for (apply, edited) in &mut edits {
                let stored: Vec<Value> = (0..STORED_PER_ROUND).map(|_| cases.storable(random)).collect();
                for object in &stored {
                    edited.extend([edit(random, object), edit(random, object)]);
                }
                kubectl_on(apply, stored.into_iter().map(without_nulls)).ok();
            }
        }
        let mut services = Vec::new();
        for site in &SITES {
            services
                .extend(SERVED_APPS.map(|app| service(app, app).with(json!({"metadata": {"namespace": site.name}}))));
        }
        kubectl_on("apply", services).ok();
        kubectl_on("apply", EMPTY.map(|name| namespace(name, "enforce=baseline"))).ok();
        for _ in 0..4 {
            edits[0].1.extend(EMPTY.map(|name| manifest(random, "Namespace", "", name)));
            edits[0].1.extend([(); 4].map(|()| manifest(random, "Node", "", "node-1")));
        }

        cluster.replace_spec(json!({"level": "Warn", "suspended": true}));
        for (apply, edited) in edits {
            cases.updates.extend(merged_by_kubectl(apply, edited));
        }
        cases
    }

    /// Cases that `dry-run` can read together without one changing the verdict on another.
    pub fn batch(&mut self, random: &mut Random, size: usize) -> Vec<Case> {
        let mut batch = Vec::new();
        let mut taken = HashSet::new();
        while batch.len() < size {
            let case = if random.one_in(3) { random.pick(&self.updates) } else { self.creation(random) };
            let has_own_selector = case.kind() != "Service"
                || taken.insert(format!("{} {}", case.namespace(), case.manifest["spec"]["selector"]));
            if has_own_selector && taken.insert(case.name().to_owned()) {
                batch.push(case);
            }
        }
        batch
    }

    fn creation(&mut self, random: &mut Random) -> Case {
        let mut manifest = without_nulls(self.manifest(random));
        if manifest["kind"] == "Namespace" && random.one_in(3) {
            let mode = random.pick(&["enforce", "warn-version"]);
            manifest["metadata"]["labels"][format!("pod-security.kubernetes.io/{mode}")] = "strict".into();
        }
        Case { verb: Verb::Create, sent: manifest.clone(), manifest }
    }

    fn manifest(&mut self, random: &mut Random) -> Value {
        let kind = match random.below(10) {
            0 => "Pod",
            1..=3 => random.pick(&OTHER_KINDS),
            _ => random.pick(&WORKLOADS),
        };
        let site = &SITES[random.below(SITES.len())];
        self.names_used += 1;
        manifest(random, kind, site.name, &format!("case-{}", self.names_used))
    }

    /// An object that sets no controller to work, and that the garbage collector leaves alone.
    fn storable(&mut self, random: &mut Random) -> Value {
        let mut object = self.manifest(random);
        match object["kind"].as_str().unwrap() {
            // The mutator leaves a Pod with resources of its own alone, so the rule could deny it.
            kind if WORKLOADS.contains(&kind) => {
                let pointer = format!("{}/spec/resources", template_pointer(kind));
                *object.pointer_mut(&pointer).unwrap() = Value::Null;
            }
            "Node" | "Namespace" => return self.storable(random),
            "Service" => object["spec"]["selector"]["app"] = object["metadata"]["name"].clone(),
            "StorageClass" => object["metadata"]["labels"]["test"] = "yes".into(),
            _ => {}
        }
        if let Some(replicas) = object.pointer_mut("/spec/replicas") {
            *replicas = 0.into();
        }
        object["metadata"]["ownerReferences"] = Value::Null;
        object
    }
}

pub fn kubectl_on(arguments: &str, objects: impl IntoIterator<Item = Value>) -> Run {
    // Reading the OpenAPI schema for every object would take most of the time.
    let patch_flag = if arguments.starts_with("apply") { "--openapi-patch=false" } else { "" };
    let mut run = piped(&format!("kubectl {arguments} --validate=false {patch_flag} -f -"), list(objects).to_string());
    // Hundreds of warnings would bury an error.
    run.err = run.err.lines().filter(|line| !line.starts_with("Warning: ")).collect::<Vec<&str>>().join("\n");
    run
}

/// The stored manifest, with a few of the fields that may change taken from another random one.
fn edit(random: &mut Random, stored: &Value) -> Value {
    let text = |pointer| stored.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let kind = text("/kind");
    let other = manifest(random, kind, text("/metadata/namespace"), text("/metadata/name"));
    let mut pointers = some_of(random, 3, &["/metadata/labels", "/metadata/annotations", "/metadata/ownerReferences"]);
    let mut in_template = Vec::new();
    match kind {
        "Service" => pointers.extend(some_of(random, 2, &["/spec/selector", "/spec/ports"])),
        "Pod" => in_template = some_of(random, 2, &["/spec/containers/0/image"]),
        "Job" => {}
        _ => {
            pointers.extend(some_of(random, 3, &["/spec/replicas"]));
            let fields = [
                "/metadata/annotations",
                "/spec",
                "/spec/affinity",
                "/spec/containers",
                "/spec/containers/0/env",
                "/spec/containers/0/image",
                "/spec/containers/0/resources",
                "/spec/containers/0/securityContext",
                "/spec/dnsPolicy",
                "/spec/hostPID",
                "/spec/initContainers",
                "/spec/topologySpreadConstraints",
            ];
            in_template = some_of(random, 10, &fields);
        }
    }
    let in_template = in_template.into_iter().map(|pointer| format!("{}{pointer}", template_pointer(kind)));
    let mut edited = stored.clone();
    for pointer in pointers.into_iter().map(String::from).chain(in_template) {
        if let (Some(field), Some(value)) = (edited.pointer_mut(&pointer), other.pointer(&pointer)) {
            *field = value.clone();
        }
    }
    edited
}

/// Has real kubectl and the API server work out each update while no webhook is registered. A few merges are invalid,
/// such as a new request above a limit that a mutator wrote, and those are left out.
fn merged_by_kubectl(apply: &str, manifests: Vec<Value>) -> Vec<Case> {
    let mut manifests: Vec<Value> = manifests.into_iter().map(without_nulls).collect();
    let merge = |manifests: &[Value]| kubectl_on(&format!("{apply} --dry-run=server -o json"), manifests.to_vec());
    let mut run = merge(&manifests);
    if run.code != 0 {
        // kubectl prints no object once one has failed.
        let count = manifests.len();
        manifests.retain(|manifest| !run.err.contains(&format!("{} is invalid", manifest["metadata"]["name"])));
        assert!(manifests.len() * 4 > count * 3, "{run}");
        run = merge(&manifests);
    }
    let case = |(manifest, merged): (Value, Value)| {
        assert_eq!(manifest["metadata"]["name"], merged["metadata"]["name"]);
        Case { verb: Verb::Update, manifest, sent: merged.with(json!({"metadata": {"resourceVersion": null}})) }
    };
    manifests.into_iter().zip(run.ok().objects()).map(case).collect()
}
