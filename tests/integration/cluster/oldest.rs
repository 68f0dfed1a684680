//! The oldest version of Kubernetes that is tested. `tests/run` gives these tests a cluster of their own.

use serde_json::json;

use crate::support::cluster::{Cluster, create, traces};
use crate::support::groups::{GroupSpoil, activate, alone, labelled};
use crate::support::objects::{Spoil, deployment, job, pod};
use crate::support::run::dry_run;
use crate::support::{kubectl, safeguards};

fn assert_is_oldest() {
    assert_eq!(kubectl("get --raw /version").ok().json()["minor"], "29");
}

#[test]
#[ignore = "needs the test cluster"]
fn it_is_created_enforced_updated_and_deleted() {
    let cluster = Cluster::empty();
    assert_is_oldest();
    let shop = cluster.namespace("shop");
    shop.apply(&deployment("legacy").image("localhost:5000/idle")).ok();
    create("--level Enforce --pss-level Baseline --failure-policy Fail --excluded-ns 'preview-*'");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    shop.try_create(&deployment("a").privileged()).denied("pss-privileged");
    let mutated = shop.try_create(&deployment("a").bare().replicas(2)).warned("resource-requests").json();
    assert_eq!(mutated["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "500m");
    shop.kubectl("rollout restart deployment/legacy").warned("latest-tag");
    shop.apply(&job("once")).silent();
    shop.kubectl("wait job/once --for condition=Complete --timeout 120s").ok();
    shop.kubectl("delete job once --cascade=foreground --timeout 120s").ok();

    activate(&[&alone("owned", labelled("team")).for_app("b")]);
    shop.try_create(&pod("b")).exits(1).says("owned says no");
    safeguards("audit").exits(1).says("latest-tag");
    safeguards("update --rule latest-tag=Warn").ok();
    shop.try_create(&pod("a").image("nginx")).warned("latest-tag");
    safeguards("show").ok().says("2 of 2 ready");
    safeguards("delete --yes --purge").ok();
    assert_eq!(traces(), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn fields_and_wording_are_those_of_the_clusters_version() {
    let cluster = Cluster::installed();
    assert_is_oldest();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce --rule resource-requests=Warn");
    let predict =
        |object: &serde_json::Value| dry_run(object.to_string(), &format!("--from-cluster -n {shop} -o json"));

    // The API server drops the Pod's own resources, so the container has no requests.
    let resources = json!({"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}});
    let sized_as_a_whole = pod("a").with_container(json!({"resources": null})).with_pod(resources);
    shop.send("create --dry-run=server --validate=false", &sized_as_a_whole).warned("resource-requests");
    predict(&sized_as_a_whole).ok().says("\"resource-requests\"");

    kubectl(&format!("label namespace {shop} pod-security.kubernetes.io/enforce=baseline")).ok();
    let annotations = json!({"container.apparmor.security.beta.kubernetes.io/main": "unconfined"});
    let unconfined = pod("a").with(json!({"metadata": {"annotations": annotations}}));
    let refusal = shop.try_create(&unconfined).exits(1).err;
    let wording = refusal[refusal.find("violates PodSecurity").unwrap()..].trim();
    let findings = predict(&unconfined).exits(1).results().remove(0)["findings"].take();
    assert!(findings[0]["message"].as_str().unwrap().contains(wording), "{wording}\n{findings}");
}
