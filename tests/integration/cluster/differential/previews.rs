//! Random changes of the configuration: whichever the preview lets through, every workload can still make its Pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::cases::kubectl_on;
use super::configurations::{FIELDS, value_for};
use super::{await_earlier_namespaces, controllers, seeded};
use crate::support::api::Api;
use crate::support::cluster::{Cluster, ours};
use crate::support::groups::{GroupSpoil, activate, alone, labelled};
use crate::support::objects::{Spoil, deployment, job};
use crate::support::{Folder, Random, Run, eventually, safeguards};

const CHANGES: usize = 40;

const NAMESPACES: [&str; 7] =
    ["diff-running", "diff-nightly", "diff-zero", "diff-images", "diff-platform", "diff-unconfined", "diff-grouped"];

/// A strict configuration that lets each workload through in a different way, so that most changes put one at risk.
fn starting_point() -> Value {
    json!({
        "level": "Enforce",
        "podSecurityStandardsLevel": "Baseline",
        "excludedNamespaces": ["diff-running"],
        "warnNamespaces": ["diff-zero"],
        "systemExcludedNamespaces": ["diff-platform"],
        "exemptions": [{"rules": ["pss-host-path"], "namespace": "diff-nightly", "reason": "A test."}],
        "rules": {"pss-seccomp": "Warn"},
        "auditInterval": "0",
    })
}

fn workloads() -> Vec<Value> {
    let cron_job = |name: &str, job: Value| {
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name},
            "spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job["spec"]}}})
    };
    let host_path = json!({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]});
    let unconfined = json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}});
    let stateful_set = json!({"kind": "StatefulSet"});
    let placed = [
        ("diff-running", deployment("agent").privileged().replicas(1)),
        ("diff-running", deployment("web").replicas(1)),
        ("diff-nightly", cron_job("logs", job("logs").with_pod(host_path))),
        ("diff-zero", deployment("debugger").with_pod(json!({"hostPID": true}))),
        ("diff-zero", deployment("sloppy").bare().with_container(json!({"livenessProbe": null}))),
        ("diff-images", deployment("database").image("quay.io/team/app:2").with(stateful_set)),
        ("diff-platform", deployment("dns").replicas(1)),
        ("diff-unconfined", deployment("tracer").with_pod(unconfined)),
        ("diff-grouped", cron_job("report", job("report").image("nginx:1.27"))),
    ];
    placed.map(|(namespace, object)| object.with(json!({"metadata": {"namespace": namespace}}))).into()
}

/// Both give verdicts that depend on the configuration, though they ignore its level.
fn groups() -> [Value; 2] {
    let within = |name: &str| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    [
        alone("images", json!({"module": "builtin://allowed-images"})).on("batch", "jobs").spec(within("diff-grouped")),
        alone("owned", labelled("team")).on("apps", "replicasets").spec(within("diff-platform")),
    ]
}

#[test]
#[ignore = "needs the test cluster"]
fn no_change_that_the_preview_accepts_strands_a_workload() {
    let cluster = Cluster::installed();
    let mut random = seeded();
    let api = Api::through("kubectl");
    let folder = Folder::new();
    await_earlier_namespaces();
    let namespaces = NAMESPACES.map(|name| cluster.namespace_named(name));
    let workloads = kubectl_on("create -o json", workloads()).ok().objects();
    namespaces[0].await_rollout("deployment");
    namespaces[4].await_rollout("deployment");
    cluster.replace_spec(starting_point());
    activate(&groups().each_ref());
    assert_eq!(refused(&api, &workloads), BTreeMap::new());

    let mut accepted = 0;
    let mut ever_stranded = BTreeSet::new();
    let mut refusals = 0;
    for _ in 0..CHANGES {
        let before = stored_configuration();
        let change = change(&mut random, &before["spec"], &folder);
        let run = safeguards(&format!("update {change}"));
        let context = format!("from {}\nwith {}\n{run}", before["spec"], folder.read("change.json"));
        if run.code == 0 {
            assert_eq!(refused(&api, &workloads), BTreeMap::new(), "{context}");
            accepted += usize::from(stored_configuration()["spec"] != before["spec"]);
            continue;
        }
        let listed = stranded(&run.exits(1).says("Nothing was changed"));
        assert_eq!(stored_configuration(), before, "{context}");
        refusals += 1;
        // A preview could also refuse without cause. Going ahead takes time, so that is tried once for each workload.
        assert!(!listed.is_empty(), "{context}");
        if !listed.is_subset(&ever_stranded) {
            safeguards(&format!("update {change} --allow-disruption")).ok();
            eventually(&format!("the refusal of exactly {listed:?}\n{context}"), || {
                refused(&api, &workloads).keys().eq(&listed)
            });
            cluster.replace_spec(before["spec"].clone());
            ever_stranded.extend(listed);
        }
        // Otherwise the following changes would all be refused for the same reason.
        if before["spec"]["suspended"] == true {
            cluster.replace_spec(starting_point());
        }
    }
    assert!(accepted >= 10 && refusals >= 10, "{accepted} changes were made and {refusals} refused");
    for workload in ["Deployment agent", "CronJob logs", "Deployment debugger", "Deployment dns", "CronJob report"] {
        assert!(ever_stranded.contains(workload), "no change put {workload} at risk, only {ever_stranded:?}");
    }
}

fn stored_configuration() -> Value {
    let stored = ours().get("deploymentsafeguards default");
    json!({"generation": stored["metadata"]["generation"], "spec": stored["spec"]})
}

/// The arguments of `update` that give one or two fields new values, as flags or in a file.
fn change(random: &mut Random, spec: &Value, folder: &Folder) -> String {
    let mut flags = Vec::new();
    let mut in_file = json!({});
    if spec["suspended"] == true {
        flags.push("--resume".into());
    } else if random.one_in(20) {
        flags.push("--suspend".into());
    }
    let mut fields = vec![random.pick(&FIELDS), random.pick(&FIELDS)];
    fields.dedup();
    for field in fields {
        // Going back now and then keeps the configuration from drifting to where nothing is enforced.
        let original = starting_point()[field].clone();
        let goes_back = !original.is_null() && original != spec[field] && random.one_in(2);
        let value = if goes_back { original } else { value_for(random, field, &NAMESPACES) };
        match flag_for(field, &value) {
            Some(flag) if random.one_in(2) => flags.push(flag),
            _ => in_file[field] = value,
        }
    }
    let file = json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards",
        "metadata": {"name": "default"}, "spec": in_file});
    let path = folder.write("change.json", file.to_string());
    if in_file != json!({}) {
        flags.push(format!("--config {path}"));
    }
    flags.join(" ")
}

fn flag_for(field: &str, value: &Value) -> Option<String> {
    let flag = match field {
        "level" => "--level",
        "podSecurityStandardsLevel" => "--pss-level",
        "podSecurityStandardsVersion" => "--pss-version",
        "excludedNamespaces" => "--excluded-ns",
        "systemExcludedNamespaces" => "--system-excluded-ns",
        "warnNamespaces" => "--warn-ns",
        "allowedImages" => "--allowed-images",
        "failurePolicy" => "--failure-policy",
        _ => return None,
    };
    let words: Vec<&str> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => vec![value.as_str().unwrap()],
    };
    Some(format!("{flag} '{}'", words.join(",")))
}

/// The workloads that the preview lists, such as `CronJob logs`.
fn stranded(run: &Run) -> BTreeSet<String> {
    let lines = run.err.lines().filter_map(|line| line.trim().strip_prefix("stranded"));
    lines.map(|line| line.split(':').next().unwrap().trim().to_owned()).collect()
}

/// The workloads whose controllers the API server refuses now, each with its reason.
fn refused(api: &Api, workloads: &[Value]) -> BTreeMap<String, String> {
    let mut refused = BTreeMap::new();
    for workload in workloads {
        let last = controllers::attempts(api, workload).pop().unwrap();
        if last.reply.is_admitted() {
            assert_eq!(last.kind, "Pod");
        } else {
            let title =
                format!("{} {}", workload["kind"].as_str().unwrap(), workload["metadata"]["name"].as_str().unwrap());
            refused.insert(title, last.reply.message().to_owned());
        }
    }
    refused
}
