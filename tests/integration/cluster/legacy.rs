use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::objects::{IDLE, Spoil, deployment, job};
use crate::support::{eventually, kubectl};

#[test]
#[ignore = "needs the test cluster"]
fn what_ran_before_enforce_keeps_running() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    crate::support::sh(&format!("crane tag {IDLE} latest")).ok();
    let spoil = json!({"image": "localhost:5000/idle", "livenessProbe": null, "readinessProbe": null});
    let legacy = deployment("legacy").bare().with_container(spoil.clone()).replicas(1);
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": {
        "schedule": "* * * * *", "suspend": true, "jobTemplate": {"spec": job("tick").bare().with_container(spoil)["spec"]}}});
    shop.apply(&legacy).warned("probes");
    shop.apply(&cron_job).warned("latest-tag");
    shop.await_rollout("deployment/legacy");
    let template = shop.get("deployment legacy")["spec"]["template"]["spec"].clone();
    // Baseline sends the controllers' Pods through the webhook too.
    cluster.update("--level Enforce --pss-level Baseline --failure-policy Fail");

    shop.kubectl(r#"patch cronjob tick -p '{"spec":{"suspend":false}}'"#).warned("latest-tag");
    shop.kubectl("scale deployment legacy --replicas 2").ok();
    shop.apply(&legacy.clone().replicas(3)).warned("anti-affinity");
    shop.kubectl("rollout restart deployment legacy").warned("probes");
    shop.await_rollout("deployment/legacy");
    shop.kubectl("delete pods --selector app=legacy").ok();
    shop.await_rollout("deployment/legacy");
    eventually("three replacements", || shop.get("deployment legacy")["status"]["readyReplicas"] == 3);
    assert_eq!(shop.get("deployment legacy")["spec"]["template"]["spec"], template);
    shop.apply(&legacy.clone().with(json!({"metadata": {"name": "copy"}}))).denied("probes").denied("latest-tag");
    shop.apply(&legacy.with_container(json!({"env": [{"name": "A", "value": "b"}]}))).denied("probes");

    let pod = shop.kubectl("get pods --selector app=legacy -o jsonpath={.items[0].metadata.name}").out;
    shop.kubectl(&format!("debug {pod} --image localhost:5000/idle --container debugger --profile baseline")).ok();
    eventually("the debug container", || {
        shop.get(&format!("pod {pod}"))["status"]["ephemeralContainerStatuses"][0]["state"]["running"].is_object()
    });
    shop.kubectl(&format!("debug {pod} --image {IDLE} --profile sysadmin")).denied("pss-privileged");
    eventually("a scheduled run", || {
        !shop.kubectl("get cronjob tick -o jsonpath={.status.lastSuccessfulTime}").out.is_empty()
    });

    kubectl("cordon node-1").silent();
    let drained = kubectl("drain node-1 --pod-selector app=legacy --timeout 120s");
    kubectl("uncordon node-1").silent();
    drained.ok().says("evicted");
    eventually("replacements after the drain", || shop.get("deployment legacy")["status"]["readyReplicas"] == 3);
    kubectl("wait node/node-1 --for condition=Ready --timeout 1s").ok();
    shop.kubectl("delete deployment/legacy cronjob/tick --cascade=foreground --timeout 120s").ok();
}
