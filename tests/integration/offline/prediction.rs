//! Files that `dry-run` must judge as the cluster would, with no cluster to ask.

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::groups::{GroupSpoil, alone, labelled};
use crate::support::objects::{Spoil, deployment, job, list, namespace, pod, pod_spec};
use crate::support::run::{dry_run, rules_of};

#[test]
fn a_checked_file_cannot_replace_a_group_from_policies() {
    let folder = Folder::new();
    let trusted = alone("owned", labelled("team"));
    let policies = folder.write("policies.json", trusted.to_string());
    let lenient = alone("owned", labelled("app"));
    let elsewhere = trusted.clone().on("", "configmaps");
    let monitored = trusted.spec(json!({"mode": "monitor"}));
    for namesake in [lenient, elsewhere, monitored] {
        let files = list([namesake, pod("web")]).to_string();
        dry_run(&files, "").ok();
        dry_run(&files, &format!("--policies {policies}")).exits(1).says("denied[group/owned]");
    }
}

#[test]
fn only_the_image_of_istios_placeholder_is_unknown() {
    let with_proxy = |proxy: Value| {
        let proxy = json!({"name": "istio-proxy", "image": "auto"}).with(proxy);
        deployment("web").with_pod(json!({"containers": [pod_spec()["containers"][0], proxy]})).to_string()
    };
    let flags = "--pss-level Restricted --allowed-images localhost:5000 -o json";
    dry_run(with_proxy(json!({})), flags).ok();
    let privileged = dry_run(with_proxy(json!({"securityContext": {"privileged": true}})), flags).exits(1);
    assert_eq!(rules_of(&privileged.results()[0]), ["pss-privileged"]);
}

#[test]
fn a_groups_selector_and_its_conditions_see_the_same_defaults() {
    // The API server labels a Namespace with its name, and gives a Job that has no labels those of its template.
    let job = job("shop").with(json!({"spec": {"template": {"metadata": {"labels": {"app": "shop"}}}}}));
    for (object, label) in [(namespace("shop", ""), "kubernetes.io/metadata.name"), (job, "app")] {
        let on_all = |name: &str| alone(name, labelled("team")).on("*", "*");
        let expression = format!("has(object.metadata.labels) && '{label}' in object.metadata.labels");
        let by_condition = json!({"matchConditions": [{"name": "labelled", "expression": expression}]});
        let by_selector = json!({"objectSelector": {"matchLabels": {label: "shop"}}});
        let files = list([on_all("by-condition").spec(by_condition), on_all("by-selector").spec(by_selector), object]);
        let result = dry_run(files.to_string(), "-o json").exits(1).results().pop().unwrap();
        assert_eq!(rules_of(&result), ["group/by-condition", "group/by-selector"]);
        assert!(result["findings"][0]["madeKind"].is_null() && result["findings"][1]["madeKind"].is_null(), "{result}");
    }
}

#[test]
fn the_injected_spread_keeps_zones_spread() {
    let result = dry_run(deployment("web").bare().replicas(2).to_string(), "-o json").ok().results().remove(0);
    assert!(result["patch"].to_string().contains("topology.kubernetes.io/zone"), "{result}");
}

#[test]
fn a_container_whose_own_restart_policy_lets_it_finish_needs_no_probes() {
    let with_policy = |policy: &str| {
        let container = json!({"restartPolicy": policy, "livenessProbe": null, "readinessProbe": null});
        dry_run(pod("a").with_container(container).to_string(), "")
    };
    with_policy("Never").ok();
    with_policy("Always").exits(1).says("[probes]");
}
