use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, list};
use crate::support::run::{dry_run, piped, rules_of};
use crate::support::{Folder, Run, data, sh};

pub const PLAIN: [&str; 5] = [
    "aks-store-demo/aks-store-all-in-one.yaml",
    "aks-store-demo/kustomize/base/[!k]*.yaml",
    "online-boutique/kubernetes-manifests.yaml",
    "ingress-nginx/deploy.yaml",
    "kube-prometheus/*.yaml",
];

/// The built-in objects of one application as kubectl reads them, with no namespace.
pub fn built_in_objects(root: &std::path::Path, files: &str) -> Vec<Value> {
    let read = sh(&format!(
        "kubectl patch --local --type merge -p {{}} -o json $(printf -- '-f %s ' {}/{files})",
        root.display()
    ))
    .ok();
    let objects =
        read.objects().into_iter().filter(|object| !object["apiVersion"].as_str().unwrap().contains("coreos.com"));
    objects.map(|object| object.with(json!({"metadata": {"namespace": null}}))).collect()
}

/// The API server copies a Job's new UID into its selector and labels.
fn without_uid(object: Value) -> Value {
    serde_json::from_str(&object.to_string().replace(object["metadata"]["uid"].as_str().unwrap(), "uid")).unwrap()
}

fn rules_in(text: &str) -> BTreeSet<String> {
    text.lines().filter_map(|line| Some(line.split_once('[')?.1.split_once("] ")?.0.to_owned())).collect()
}

/// The verdict and the rules behind it. A mutator's announcement is no finding.
fn observed(run: &Run) -> (String, BTreeSet<String>) {
    if let Some((_, denial)) = run.err.split_once("denied the request:") {
        return ("denied".into(), rules_in(denial));
    }
    // The Services are stored, so that each has its siblings. Admission comes before that is noticed.
    assert!(run.code == 0 || run.err.contains("AlreadyExists"), "{run}");
    let is_finding = |line: &&str| {
        line.starts_with("Warning: [") && !line.contains("] Set resources") && !line.contains("] Added a")
    };
    let rules = rules_in(&run.err.lines().filter(is_finding).collect::<Vec<_>>().join("\n"));
    (if rules.is_empty() { "allowed" } else { "warned" }.into(), rules)
}

#[test]
#[ignore = "needs the test cluster"]
fn dry_run_and_the_cluster_agree_on_real_manifests() {
    let root = data("manifests");
    let cluster = Cluster::installed();
    let excluded = cluster.namespace("excluded");
    let applications = PLAIN.map(|files| (cluster.namespace("app"), built_in_objects(&root, files)));
    for (namespace, objects) in &applications {
        namespace.apply(&list(objects.iter().filter(|object| object["kind"] == "Service").cloned())).ok();
    }
    let (mut verdicts, mut patches) = (BTreeSet::new(), 0);
    for flags in [
        "--level Warn --pss-level Restricted",
        "--level Enforce --pss-level Restricted",
        "--level Enforce --pss-level Privileged --rule probes=Warn,latest-tag=Warn",
    ] {
        cluster.update(&format!("{flags} --excluded-ns {excluded}"));
        for (namespace, objects) in &applications {
            let results =
                dry_run(list(objects.clone()).to_string(), &format!("-o json -n {namespace} {flags}")).results();
            assert_eq!(results.len(), objects.len());
            let mut unjudged = Vec::new();
            for (object, result) in objects.iter().zip(results) {
                if object["kind"] != "Service" && object["spec"]["template"].is_null() {
                    assert_eq!((&result["verdict"], &result["findings"]), (&json!("allowed"), &json!([])));
                    unjudged.push(object.clone());
                    continue;
                }
                let name = object["metadata"]["name"].as_str().unwrap();
                let is_service = object["kind"] == "Service";
                let sent = namespace.try_create(object);
                let predicted =
                    (result["verdict"].as_str().unwrap().to_owned(), rules_of(&result).into_iter().collect());
                assert_eq!(observed(&sent), predicted, "{name} with {flags}");
                verdicts.insert(predicted.0);
                if sent.code == 0 && !is_service {
                    let mut patched = object.clone();
                    json_patch::patch(
                        &mut patched,
                        &serde_json::from_value::<json_patch::Patch>(result["patch"].clone()).unwrap(),
                    )
                    .unwrap();
                    let (ours, theirs) = (excluded.try_create(&patched).silent().json(), sent.json());
                    let (ours, theirs) = (without_uid(ours), without_uid(theirs));
                    assert_eq!(
                        (&ours["spec"], &ours["metadata"]["annotations"]),
                        (&theirs["spec"], &theirs["metadata"]["annotations"]),
                        "{name}"
                    );
                    patches += usize::from(patched != *object);
                }
            }
            if !unjudged.is_empty() {
                namespace.try_create(&list(unjudged)).silent();
            }
        }
    }
    assert_eq!(verdicts.len(), 3);
    assert!(patches > 20, "{patches}");
}

#[test]
#[ignore = "needs the test cluster"]
fn fixed_manifests_leave_the_webhook_nothing_to_mutate() {
    let root = data("manifests");
    let cluster = Cluster::installed();
    let (shop, copy) = (cluster.namespace("shop"), Folder::new());
    copy.sh(&format!("cp -r --no-preserve=mode {}/. . && kubectl safeguards dry-run --fix .", root.display()))
        .exits(1)
        .never_says("not fixed");
    cluster.update("--level Enforce --rule probes=Disabled,latest-tag=Disabled");
    let workloads = |root: &std::path::Path| {
        let objects = PLAIN.into_iter().flat_map(|files| built_in_objects(root, files));
        list(objects.filter(|object| object["spec"]["template"].is_object())).to_string()
    };
    let send = |list: String| piped(&format!("kubectl -n {shop} create --dry-run=server -f -"), list);
    send(workloads(&root)).warned("resource-requests").warned("anti-affinity");
    send(workloads(copy.path())).silent();
}
