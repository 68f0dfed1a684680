use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::cluster::{Cluster, REGISTRATIONS, create, ours, shared_image, stored_spec, traces};
use crate::support::objects::{Spoil, deployment, list, pod};
use crate::support::run::{binary, command, piped};
use crate::support::{Folder, eventually, kubectl, safeguards, sh};

#[test]
#[ignore = "needs the test cluster"]
fn create_protects_at_once_and_delete_leaves_nothing() {
    let cluster = Cluster::empty();
    let shop = cluster.namespace("shop");
    for command in ["show", "update --level Warn"] {
        safeguards(command).exits(2).says("not installed").says("kubectl safeguards create");
    }
    assert_eq!(safeguards("list -o json").ok().json(), json!([]));

    safeguards("create --level Enforce").ok().says("Context: test");
    let nginx = deployment("web").image("nginx").with_container(json!({"livenessProbe": null, "readinessProbe": null}));
    shop.apply(&nginx)
        .denied("latest-tag")
        .says("has no livenessProbe")
        .says("has no readinessProbe")
        .says("Forbidden");
    assert_eq!(ours().kubectl("get pods -o jsonpath={..status.phase}").out, "Running Running");
    safeguards("create --level Warn").exits(2).says("already installed").says("kubectl safeguards update");

    safeguards("delete").exits(2).says("--yes");
    safeguards("delete --yes").ok();
    assert_eq!(traces(), "");
    shop.try_create(&nginx).silent();
    create("--level warning");
    shop.try_create(&nginx).warned("latest-tag");

    ours().kubectl("create secret generic acr-token-pull").ok();
    safeguards("delete --yes").ok().says("keeping the namespace");
    safeguards("wait --deleted --timeout 5").ok();
    ours().kubectl("get secret acr-token-pull && kubectl delete namespace safeguards-system").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn update_changes_only_what_it_names_and_is_in_force_when_it_returns() {
    let cluster = Cluster::installed();
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    let image = || ours().get("deployment safeguards")["spec"]["template"].clone();
    let before = image();
    cluster
        .update("--excluded-ns a,b --pss-level baseline --allowed-images localhost:5000 docker.io")
        .says("no namespace a");
    for _ in 0..5 {
        cluster.update("--level Enforce");
        shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
        cluster.update("--level Warn");
        shop.try_create(&pod("a").image("nginx")).warned("latest-tag");
    }
    let file = "apiVersion: kubectl-safeguards.dev/v1\nkind: DeploymentSafeguards\nspec: {level: Enforce, rules: {probes: Warn}}";
    cluster.update(&format!(
        "--config {} --level Warn --add-excluded-ns c --remove-excluded-ns a",
        folder.write("c.yaml", file)
    ));
    let shown = &safeguards("show -o json").ok().json()["properties"];
    assert_eq!(
        ["level", "podSecurityStandardsLevel", "excludedNamespaces", "allowedImages", "rules", "provisioningState"]
            .map(|key| &shown[key]),
        [
            &json!("Warn"),
            &json!("Baseline"),
            &json!(["b", "c"]),
            &json!(["localhost:5000", "docker.io"]),
            &json!({"probes": "Warn"}),
            &json!("Succeeded")
        ]
    );
    safeguards("show").ok().says("Baseline").says("b, c").says("probes=Warn").says("2 of 2 ready");
    cluster.update("--excluded-ns '' --rule probes=Default");
    assert_eq!((&stored_spec()["excludedNamespaces"], &stored_spec()["rules"]), (&json!([]), &json!({})));
    assert_eq!(image(), before);
}

#[test]
#[ignore = "needs the test cluster"]
fn concurrent_updates_all_hold() {
    let _cluster = Cluster::installed();
    sh("for n in 1 2 3 4; do kubectl safeguards update --add-excluded-ns n$n & pids+=($!); done; for p in ${pids[@]}; do wait $p || exit; done").ok();
    sh("kubectl safeguards update --level Enforce & first=$!; kubectl safeguards update --rule probes=Enforce && wait $first").ok();
    assert_eq!((&stored_spec()["level"], &stored_spec()["rules"]), (&json!("Enforce"), &json!({"probes": "Enforce"})));
    let mut names: Vec<String> = serde_json::from_value(stored_spec()["excludedNamespaces"].clone()).unwrap();
    names.sort();
    assert_eq!(names, ["n1", "n2", "n3", "n4"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_refused_create_changes_nothing() {
    const ELF_MACHINE: usize = 18;
    const S390X: u8 = 22;
    let _cluster = Cluster::empty();
    safeguards("create --level Enforce --as nobody")
        .exits(2)
        .says("you lack permission")
        .says("ClusterRole kubectl-safeguards");
    safeguards("create").exits(2).says("--level");
    safeguards("create --level Strict").exits(2).says("Warn, Enforce");
    safeguards("create --level Warn --excluded-ns Shop").exits(2).says("not a namespace name");
    safeguards("create --level Warn --context tset").exits(2).says("Did you mean \"test\"?");
    safeguards("create --level Warn --registry localhost:1").exits(2).says("cannot push");
    safeguards("create --level Warn --binary README.md").exits(2).says("not a Linux program");
    // The kubelet puts a node's architecture label back, so it is the binary that names another CPU.
    let mut foreign = std::fs::read(binary()).unwrap();
    foreign[ELF_MACHINE] = S390X;
    let folder = Folder::new();
    safeguards(&format!("create --level Warn --binary {}", folder.write("foreign", foreign)))
        .exits(2)
        .says("the binary is for linux/s390x, and the nodes are linux/");

    let advert = kubectl("-n kube-public get configmap local-registry-hosting -o json").ok().out;
    kubectl("-n kube-public delete configmap local-registry-hosting").ok();
    let with_no_registry = safeguards("create --level Enforce --excluded-ns 'a-*'");
    piped("kubectl create -f -", advert).ok();
    with_no_registry.exits(2).says("kubectl safeguards create --level Enforce --excluded-ns 'a-*' --registry ");
    assert_eq!(traces(), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_image_that_cannot_be_pulled_is_reported_and_registers_nothing() {
    let _cluster = Cluster::empty();
    let started = Instant::now();
    safeguards("create --level Enforce --image localhost:5000/missing:1")
        .exits(2)
        .says("cannot be pulled")
        .says("missing:1");
    assert!(started.elapsed() < Duration::from_secs(30));
    assert_eq!(kubectl(&format!("get {REGISTRATIONS} -o name")).ok().out, "");
    create("--level Enforce");

    safeguards("update --image localhost:5000/missing:1 --level Warn").exits(2).says("back on its previous image");
    ours().await_rollout("deployment/safeguards");
    safeguards("show").ok().says("Enforce");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_killed_create_is_finished_by_the_next_or_removed_by_delete() {
    use std::io::BufRead;
    let cluster = Cluster::empty();
    let kill_at = |step: &str| {
        let image = if step == "Pushing" { String::new() } else { format!("--image {}", shared_image()) };
        let mut child = command(&format!("exec kubectl safeguards create --level Enforce {image}"))
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = std::io::BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with(step)), "{step}");
        std::thread::sleep(Duration::from_millis(40));
        child.kill().unwrap();
        child.wait().unwrap();
    };
    let shop = cluster.namespace("shop");
    for step in ["Pushing", "Applying", "Waiting for the webhook", "Registering", "Waiting until"] {
        kill_at(step);
        create("--level Enforce");
        shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
        safeguards("delete --yes").ok();
        if matches!(step, "Applying" | "Waiting until") {
            kill_at(step);
            safeguards("delete --yes").ok();
            assert_eq!(traces(), "", "{step}");
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn platform_namespaces_that_exist_are_excluded_and_the_users_own_namespace_stays() {
    let cluster = Cluster::empty();
    let [calico, gke] = ["calico-system", "gke-test"].map(|name| cluster.namespace_named(name));
    cluster.namespace_named("safeguards-system").kubectl("create secret generic pull").ok();
    create("--level Enforce --no-wait --image-pull-secret pull").says("safeguards-system, calico-system, gke-test");
    safeguards("wait --created --timeout 120").ok();
    assert_eq!(stored_spec()["systemExcludedNamespaces"], json!(["calico-system", "gke-test"]));
    assert_eq!(
        ours().get("deployment safeguards")["spec"]["template"]["spec"]["imagePullSecrets"],
        json!([{"name": "pull"}])
    );
    let bad = list([pod("a").image("nginx")]);
    calico.try_create(&bad).silent();
    cluster.namespace_named("flux-system").try_create(&bad).denied("latest-tag");
    cluster.update("--remove-excluded-ns gke-test");
    gke.try_create(&bad).denied("latest-tag");

    safeguards("delete --yes --no-wait").ok();
    safeguards("wait --deleted --timeout 60").ok();
    assert_eq!(ours().kubectl("get secrets,deployments,services -o name").ok().out, "secret/pull\n");
    kubectl("delete namespace safeguards-system").ok();
    eventually("no trace", || traces().is_empty());
}
