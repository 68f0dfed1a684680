//! A mutation never makes Pods that Kubernetes will not run.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Namespace};
use crate::support::objects::{IDLE, Spoil, deployment, limit_range, pod};
use crate::support::run::piped;
use crate::support::{eventually, safeguards};

fn set_quota(namespace: &Namespace, hard: Value) {
    let quota =
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}, "spec": {"hard": hard}});
    namespace.apply(&quota).ok();
    eventually("the quota's usage", || namespace.get("quota compute")["status"]["used"].is_object());
}

fn resources(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]["resources"]
}

#[test]
#[ignore = "needs the test cluster"]
fn a_tight_quota_keeps_the_authors_values() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    set_quota(&shop, json!({"requests.cpu": "60m"}));
    let small = json!({"resources": {"requests": {"cpu": "20m", "memory": "20Mi"}}});
    let web =
        deployment("web").replicas(2).with_container(small).with(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    shop.apply(&web).ok();
    shop.await_rollout("deployment/web");
    safeguards("update --level Enforce --dry-run")
        .ok()
        .says("would add requests for 0m of CPU and 160Mi of memory")
        .says("compute has 20m of requests.cpu left")
        .says("and the Nodes have");
    cluster.update("--level Enforce");

    shop.kubectl("set env deployment/web A=b")
        .warned("resource-requests")
        .says("the ResourceQuota compute has no room");
    assert_eq!(resources(&shop.get("deployment web"))["requests"], json!({"cpu": "20m", "memory": "100Mi"}));
    shop.await_rollout("deployment/web");

    // What has no values gets what is left, and what cannot fit is predicted to be refused.
    let bare = shop.try_create(&deployment("new").bare().replicas(2)).ok().json();
    assert_eq!(resources(&bare)["requests"]["cpu"], "10m");
    let large = pod("large");
    let refusal =
        "exceeded quota: compute, requested: requests.cpu=100m, used: requests.cpu=40m, limited: requests.cpu=60m";
    shop.try_create(&large).exits(1).says(refusal);
    piped(&format!("kubectl safeguards dry-run --from-cluster -n {shop} -o json -f -"), large.to_string())
        .exits(1)
        .says(refusal);
}

#[test]
#[ignore = "needs the test cluster"]
fn defaults_that_fit_no_node_are_not_written() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.replace_spec(json!({"level": "Enforce", "resources": {"defaults": {"memory": "4Ti"}}}));
    shop.apply(&deployment("web").bare().replicas(1)).warned("resource-requests").says("no Node has room");
    shop.await_rollout("deployment/web");
    let written = resources(&shop.get("deployment web")).clone();
    assert_eq!((&written["requests"]["memory"], &written["limits"]["memory"]), (&json!("100Mi"), &json!("4Ti")));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_native_sidecar_counts_towards_a_limit_ranges_pod_maximum() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    shop.apply(&limit_range(json!({"type": "Pod", "max": {"memory": "1Gi"}}))).ok();
    cluster.update("--level Enforce");
    let web = deployment("web").bare().replicas(1);
    let mut sidecar = web["spec"]["template"]["spec"]["containers"][0].clone();
    (sidecar["name"], sidecar["restartPolicy"]) = (json!("sidecar"), json!("Always"));
    let with_init = |containers: Value| web.clone().with_pod(json!({"initContainers": containers}));
    assert_eq!(resources(&shop.try_create(&with_init(json!([sidecar]))).ok().json())["limits"]["memory"], "512Mi");
    // The sidecar is already running when this one starts.
    let migration =
        json!({"name": "migrate", "image": IDLE, "resources": {"limits": {"cpu": "100m", "memory": "600Mi"}}});
    shop.apply(&with_init(json!([sidecar, migration]))).ok();
    assert_eq!(resources(&shop.get("deployment web"))["limits"]["memory"], "424Mi");
    eventually("an admitted Pod", || !shop.kubectl("get pods -o name").out.is_empty());
}

#[test]
#[ignore = "needs the test cluster"]
fn advice_never_enforces_less_than_today() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    shop.apply(&deployment("web").replicas(1).with_pod(json!({"securityContext": {"runAsNonRoot": null}}))).ok();
    shop.await_rollout("deployment/web");
    cluster.update("--level Enforce --pss-level Baseline");
    let refused =
        safeguards("update --pss-level Restricted").exits(1).never_says("--warn-ns").never_says("excluded-ns");
    let advice = refused.err.lines().find(|line| line.starts_with("  --rule")).unwrap();
    cluster.update(&format!("--pss-level Restricted {advice}"));
    shop.try_create(&pod("a").privileged()).denied("pss-privileged");
}
