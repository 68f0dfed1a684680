use serde_json::json;

use crate::support::cluster::{Cluster, stored_spec, traces};
use crate::support::{Folder, kubectl, safeguards, sh};

const ID: &str =
    "/subscriptions/0000/resourceGroups/shop/providers/Microsoft.ContainerService/managedClusters/production";

#[test]
#[ignore = "needs the test cluster"]
fn az_command_lines_select_the_context_that_az_wrote() {
    let _cluster = Cluster::empty();
    let folder = Folder::new();
    let mut config = kubectl("config view --raw -o json").ok().json();
    config["clusters"][0]["name"] = "production".into();
    config["users"][0]["name"] = "clusterUser_shop_production".into();
    config["contexts"] =
        json!([{"name": "aks", "context": {"cluster": "production", "user": "clusterUser_shop_production"}}]);
    config["current-context"] = "".into();
    // The current context is the same cluster, so falling back to it would show.
    let files = format!("{}:/nonexistent:$KUBECONFIG", folder.write("aks.json", config.to_string()));
    let az = |line: &str| sh(&format!("KUBECONFIG={files} kubectl safeguards {line}"));
    az("create --resource-group shop --name staging --level Enforce").exits(2).says("az aks get-credentials");
    az("create -g other -n production --level Enforce").exits(2);
    assert_eq!(traces(), "");

    let named = "--resource-group shop --name production";
    az(&format!("create {named} --level Enforce")).ok().says("Context: aks");
    az(&format!("update {named} --level Warn")).ok();
    az(&format!("update {named} --level Enforce --excluded-ns ns1 ns2")).ok();
    for level in ["Baseline", "Restricted", "Privileged"] {
        az(&format!("update {named} --level Warn --pss-level {level}")).ok();
    }
    let shown = az(&format!("show --managed-cluster {ID} -o json")).ok().json();
    assert_eq!(
        (&shown["name"], &shown["properties"]["excludedNamespaces"]),
        (&json!("default"), &json!(["ns1", "ns2"]))
    );
    assert_eq!(shown["properties"]["systemExcludedNamespaces"][0], "kube-system");
    assert_eq!(az("list --all-contexts -o json").ok().json().as_array().unwrap().len(), 2);
    az(&format!("wait {named} --exists")).ok();
    az(&format!("wait {named} --deleted --timeout 1")).exits(2).says("timed out");
    crate::support::terminal::Terminal::run(&format!("KUBECONFIG={files} kubectl safeguards delete {named}"))
        .expect("Delete the safeguards")
        .press("y")
        .expect("exit=0");
    az(&format!("create --cluster {ID} --level Enforce")).ok().says("Context: aks");
}

#[test]
#[ignore = "needs the test cluster"]
fn automatic_mode_cannot_be_weakened() {
    let cluster = Cluster::disposable();
    cluster.update("--mode Automatic");
    assert_eq!(
        (&stored_spec()["level"], &stored_spec()["podSecurityStandardsLevel"]),
        (&json!("Enforce"), &json!("Baseline"))
    );
    for (flags, patch) in [
        ("--level Warn", json!({"level": "Warn"})),
        ("--pss-level Privileged", json!({"podSecurityStandardsLevel": "Privileged"})),
        ("--rule probes=Warn", json!({"rules": {"probes": "Warn"}})),
        ("--warn-ns a", json!({"warnNamespaces": ["a"]})),
        ("--mode Standard", json!({"mode": null})),
    ] {
        safeguards(&format!("update {flags}")).exits(2).says("Automatic mode does not allow");
        kubectl(&format!("patch deploymentsafeguards default --type merge -p '{}'", json!({"spec": patch})))
            .exits(1)
            .says("Automatic mode does not allow");
    }
    cluster.update("--excluded-ns legacy --pss-level Restricted");
}

#[test]
#[ignore = "needs the test cluster"]
fn azs_global_flags_work() {
    let _cluster = Cluster::installed();
    let flags = "--subscription 0000 --only-show-errors --query properties.level -o tsv";
    let updated = safeguards(&format!("update --level Enforce --excluded-ns a b {flags}")).ok();
    assert_eq!((updated.out.as_str(), updated.err.as_str()), ("Enforce\n", ""));
    for (line, printed) in [
        ("show --query properties.level", "\"Enforce\"\n"),
        ("show --query properties.excludedNamespaces -o tsv", "a\nb\n"),
        ("show --query properties.absent -o tsv", ""),
        ("list --query '[].[name, properties.level]' -o tsv", "default\tEnforce\n"),
        ("list --query '[].{level: properties.level}' -o table", "LEVEL\nEnforce\n"),
        ("show -o none", ""),
        ("wait --custom \"properties.level=='Enforce'\" -o none", ""),
    ] {
        assert_eq!(safeguards(line).ok().out, printed, "{line}");
    }
    safeguards("wait --custom \"properties.level=='Warn'\" --timeout 0").exits(2).says("timed out");
    safeguards("update --level Warn --query 'properties.['").exits(2).says("--query");
    assert_eq!(stored_spec()["level"], "Enforce");
    safeguards("show -g other -n production --only-show-errors").exits(2).says("error: no kubeconfig context");
}
