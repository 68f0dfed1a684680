//! Changes that the preview must refuse, though no running Pod breaks a safeguard.

use serde_json::json;

use crate::support::cluster::{Cluster, stored_spec};
use crate::support::groups::{GroupSpoil, activate, alone, apply, labelled};
use crate::support::objects::{Spoil, deployment, job, list};
use crate::support::{Folder, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn an_idle_cron_job_and_a_workload_scaled_to_zero_are_stranded() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("nightly").privileged()["spec"]}}});
    shop.apply(&nightly).ok();
    shop.apply(&deployment("debugger").with_pod(json!({"hostPID": true}))).ok();
    shop.apply(&deployment("web")).ok();
    safeguards("update --level Enforce").ok();

    let before = stored_spec();
    safeguards("update --pss-level Baseline")
        .exits(1)
        .says("stranded  CronJob nightly")
        .says("stranded  Deployment debugger")
        .never_says("stranded  Deployment web");
    assert_eq!(stored_spec(), before);
    shop.kubectl("create job now --from cronjob/nightly --dry-run=server").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_change_that_only_a_policy_group_enforces_is_previewed() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let platform = cluster.namespace("platform");
    for namespace in [&shop, &platform] {
        namespace.apply(&deployment("web").replicas(1)).ok();
        namespace.await_rollout("deployment/web");
    }
    safeguards(&format!("update --system-excluded-ns {platform}")).ok();
    activate(&[
        &alone("images", json!({"module": "builtin://allowed-images"})).for_tenant(&shop),
        &alone("owned", labelled("team")).for_tenant(&platform),
    ]);

    // At Warn the safeguards themselves deny nothing.
    let before = stored_spec();
    safeguards("update --allowed-images registry.example").exits(1).says("stranded  Deployment web").says("images");
    safeguards(&format!("update --remove-excluded-ns {platform}"))
        .exits(1)
        .says("stranded  Deployment web")
        .says("owned");
    assert_eq!(stored_spec(), before);
    safeguards("update --allowed-images localhost:5000").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn applying_a_group_warns_about_the_workloads_that_it_strands() {
    let cluster = Cluster::installed();
    let (shop, other, folder) = (cluster.namespace("shop"), cluster.namespace("other"), Folder::new());
    let owned = deployment("owned").with(json!({"spec": {"template": {"metadata": {"labels": {"team": "a"}}}}}));
    shop.apply(&list([deployment("legacy"), owned])).ok();
    other.apply(&list(["a", "b", "c"].map(deployment))).ok();
    let group = alone("team", labelled("team"));

    let tenants = group.clone().for_tenant(&shop);
    let command = format!("dry-run --live -n {shop} --policies");
    let warning = format!("Pods of 1 workload: Deployment {shop}/legacy. List them with `kubectl safeguards {command}");
    shop.try_create(&tenants).ok().says(&warning);
    let file = folder.write("group.json", tenants.to_string());
    safeguards(&format!("{command} {file}")).exits(1).says("1 denied").says("legacy");

    apply(&group.clone().spec(json!({"mode": "monitor"}))).ok().never_says("Warning");
    apply(&group).ok().says(&format!("Pods of 4 workloads: Deployment {other}/a, ")).says("/c, ...");
    // These were stranded before the edit.
    apply(&group.clone().spec(json!({"message": "Name a team"}))).ok().never_says("Warning");
    apply(&alone("named", labelled("app"))).ok().never_says("Warning");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_long_preview_is_summarised() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let workloads = (0..60).map(|index| deployment(&format!("web-{index}")).privileged());
    shop.send("create --validate=false", &list(workloads)).ok();
    let preview = |flags: &str| cluster.update(&format!("--level Enforce --pss-level Baseline --dry-run {flags}"));
    let summary = preview("");
    assert!(summary.out.lines().count() < 40, "{summary}");
    summary.says("45 workloads more stranded").says("--verbose");
    assert_eq!(preview("--verbose").out.matches("stranded  Deployment").count(), 60);
}
