use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::cluster::{Cluster, Namespace, REGISTRATIONS, ours, traces};
use crate::support::objects::{Spoil, list, pod};
use crate::support::run::binary;
use crate::support::{Folder, eventually, kubectl, safeguards, sh};

const MAX_STREAM: Duration = Duration::from_secs(400);

/// Runs `faults` under a steady stream of good and bad requests, all of which must get their right answer.
fn under_load(namespace: &Namespace, faults: impl FnOnce()) {
    let pods = (0..5).flat_map(|index| [pod(&format!("good-{index}")), pod(&format!("bad-{index}")).image("nginx")]);
    let (batch, is_done, started) = (list(pods), AtomicBool::new(false), Instant::now());
    std::thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let mut batches = 0;
            while !is_done.load(Ordering::Relaxed) && started.elapsed() < MAX_STREAM {
                let run = namespace.send("create --dry-run=server", &batch);
                let counts = (
                    run.out.matches("pod/good-").count(),
                    run.out.matches("bad-").count(),
                    run.err.matches("[latest-tag]").count(),
                );
                assert_eq!(counts, (5, 0, 5), "{run}");
                batches += 1;
            }
            batches
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(faults));
        is_done.store(true, Ordering::Relaxed);
        assert!(stream.join().unwrap() > 20 && outcome.is_ok());
    });
}

/// Until the rollout is over and the old Pods are gone.
fn settle() {
    ours().await_rollout("deployment/safeguards");
    eventually("two Pods", || ours().kubectl("get pods -o name").out.lines().count() == 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn failing_closed_no_request_goes_wrong_through_restarts_upgrades_and_renewals() {
    let cluster = Cluster::disposable();
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    cluster.update("--level Enforce --failure-policy Fail");
    let secret = |field: &str| {
        ours().kubectl(&format!("get secret safeguards-tls -o 'jsonpath={{.data.{field}}}' | base64 -d")).out
    };
    let newer = folder.write("newer", [std::fs::read(binary()).unwrap(), vec![0]].concat());
    let image = || ours().kubectl("get deployment safeguards -o jsonpath={..image}").out;
    under_load(&shop, || {
        ours().kubectl("delete $(kubectl -n safeguards-system get pods -o name | head -n 1)").ok();
        settle();
        let before = image();
        cluster.update(&format!("--upgrade --binary {newer}"));
        assert_ne!(image(), before);
        settle();

        let lifetime = json!([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--certificate-lifetime=30"}]);
        ours().kubectl(&format!("patch deployment safeguards --type json -p '{lifetime}'")).ok();
        settle();
        let first = secret("tls\\.crt");
        ours().kubectl("delete secret safeguards-tls").ok();
        eventually("a new Secret", || ![first.as_str(), ""].contains(&secret("tls\\.crt").as_str()));
        let (second, authorities) = (secret("tls\\.crt"), || secret("ca\\.crt").matches("BEGIN").count());
        assert_eq!(authorities(), 2);
        eventually("the old CA's removal", || authorities() == 1);
        let second_authority = secret("ca\\.crt");
        eventually("a renewal", || secret("tls\\.crt") != second);
        eventually("the next CA alone", || authorities() == 1);
        assert_ne!(secret("ca\\.crt"), second_authority);
        std::thread::sleep(Duration::from_secs(2));
    });
    safeguards("show").ok().says("expires on");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_change_takes_effect_after_the_api_server_restarts() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce --failure-policy Fail");
    sh("tests/test-cluster restart-apiserver").ok();
    cluster.replace_spec(json!({"level": "Enforce", "failurePolicy": "Fail", "rules": {"latest-tag": "Warn"}}));
    for _ in 0..5 {
        shop.try_create(&pod("a").image("nginx")).warned("latest-tag");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn there_are_three_ways_out_of_an_outage() {
    let cluster = Cluster::disposable();
    let (shop, staging) = (cluster.namespace("shop"), cluster.namespace("staging"));
    let (folder, network) = (Folder::new(), cluster.namespace("network"));
    let defaults = json!({"defaults": {"enforce": "baseline"}, "exemptions": {"namespaces": [network.0, staging.0]}});
    cluster.update(&format!("{} --excluded-ns {network}", super::admission::configuration(&folder, defaults)));
    for way_out in ["update --level Warn", "update --suspend", "delete --yes"] {
        cluster.update(&format!("--level Enforce --failure-policy Fail --warn-ns {staging} --resume --replicas 2"));
        ours().kubectl("scale deployment safeguards --replicas 0").ok();
        eventually("no Pod", || ours().kubectl("get pods -o name").out.is_empty());
        shop.try_create(&pod("a")).exits(1).says("failed calling webhook");
        staging.try_create(&pod("a")).ok();
        network.try_create(&pod("a").privileged()).ok();
        kubectl("-n kube-system create deployment rescue --image nginx --dry-run=server").ok();
        kubectl("label node node-1 a=b --dry-run=server").ok();
        safeguards("show").exits(2).says("0 of 0 ready").says("fails closed").says("--suspend");

        safeguards(way_out).ok();
        shop.try_create(&pod("a")).ok();
        match way_out {
            "update --level Warn" => {
                // With no Pod to answer, the plugin must not be the one to close the cluster again.
                safeguards("update --level Enforce").exits(2).says("failing closed needs a webhook that answers");
                shop.try_create(&pod("a")).ok();
            }
            "update --suspend" => assert_eq!(kubectl(&format!("get {REGISTRATIONS} -o name")).out, ""),
            _ => assert_eq!(traces(), ""),
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn suspend_and_resume_with_a_running_webhook() {
    let cluster = Cluster::installed();
    let (shop, bad) = (cluster.namespace("shop"), pod("a").image("nginx"));
    let folder = Folder::new();
    let file = "{apiVersion: kubectl-safeguards.dev/v1, kind: DeploymentSafeguards, spec: {suspended: false}}";
    cluster.update(&format!("--level Enforce --suspend --config {}", folder.write("config.yaml", file)));
    shop.try_create(&bad).silent();
    safeguards("show").ok().says("suspended").says("--resume");
    assert_eq!(kubectl(&format!("get {REGISTRATIONS} -o name")).out, "");
    cluster.update("--resume");
    shop.try_create(&bad).denied("latest-tag");
}
