//! Changes that the preview must refuse, though no running Pod breaks a safeguard.

use serde_json::json;

use crate::support::cluster::{Cluster, stored_spec};
use crate::support::groups::{GroupSpoil, activate, alone, labelled};
use crate::support::objects::{Spoil, deployment, job};
use crate::support::safeguards;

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
