//! Enforce never stands in the way of a rollback, a deletion or a look into a failing Pod.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Namespace, ours};
use crate::support::groups::{GroupSpoil, activate, alone, labelled};
use crate::support::objects::{IDLE, Spoil, daemon_set, deployment, job, pod};
use crate::support::run::piped;
use crate::support::{eventually, safeguards};

fn without_probes(workload: Value) -> Value {
    workload.with_container(json!({"livenessProbe": null, "readinessProbe": null}))
}

fn pod_spec(namespace: &Namespace, workload: &str) -> Value {
    namespace.get(workload)["spec"]["template"]["spec"].clone()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rollback_is_neither_mutated_nor_denied_for_best_practices() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let nowhere = json!({"nodeSelector": {"pool": "none"}});
    let workloads = [("deployment/web", deployment("web")), ("daemonset/agent", daemon_set("agent").with_pod(nowhere))];
    let legacy = |workload: &Value| without_probes(workload.clone().bare());
    let await_revision = |name: &str| {
        eventually("a revision", || {
            let stored = shop.get(name);
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        });
    };
    for (name, workload) in &workloads {
        shop.apply(&legacy(workload)).ok();
        await_revision(name);
    }
    cluster.update("--level Enforce");

    for (name, workload) in &workloads {
        let before = pod_spec(&shop, name);
        shop.apply(workload).silent();
        await_revision(name);
        let prediction = format!("kubectl safeguards dry-run --from-cluster -n {shop} -o json -f -");
        let predicted = piped(&prediction, legacy(workload).to_string()).results().remove(0);
        assert_eq!((&predicted["verdict"], &predicted["patch"]), (&json!("warned"), &json!([])), "{predicted}");
        shop.kubectl(&format!("rollout undo {name}")).warned("probes");
        assert_eq!(pod_spec(&shop, name), before);

        // A template that only resembles the revision is no rollback.
        let similar = legacy(workload).with_container(json!({"env": [{"name": "A", "value": "b"}]}));
        shop.apply(&similar).denied("probes");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn security_rules_still_judge_a_rollback() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    shop.apply(&deployment("web").privileged()).ok();
    eventually("a revision", || !shop.kubectl("get replicasets -o name").out.is_empty());
    shop.send("replace", &deployment("web")).ok();
    eventually("a second revision", || shop.kubectl("get replicasets -o name").out.lines().count() == 2);
    cluster.update("--level Enforce --pss-level Baseline");
    shop.kubectl("rollout undo deployment/web").denied("pss-privileged");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_group_lets_a_legacy_workload_restart_and_be_deleted() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let team = |workload: Value| workload.with(json!({"metadata": {"labels": {"team": "a"}}}));
    shop.apply(&deployment("legacy").replicas(1)).ok();
    shop.apply(&team(deployment("owned"))).ok();
    shop.await_rollout("deployment/legacy");
    let deletions = json!({"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["pods", "replicasets"], "operations": ["DELETE"]});
    activate(&[
        &alone("team-label", labelled("team")).on("apps", "deployments"),
        &alone("keep", labelled("team")).spec(json!({"rules": [deletions]})).for_tenant(&shop),
    ]);

    shop.kubectl("delete pods --all --dry-run=server").exits(1).says("keep says no");
    shop.kubectl("rollout restart deployment/legacy").warned("group/team-label");
    shop.kubectl(&format!("set image deployment/legacy main={IDLE}1")).exits(1).says("team-label says no");
    shop.kubectl("label deployment/owned team-").exits(1).says("team-label says no");
    shop.kubectl("delete deployment/legacy --cascade=foreground --timeout 60s").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_deletion_finishes_while_the_webhook_is_down_and_fails_closed() {
    let cluster = Cluster::disposable();
    let shop = cluster.namespace("shop");
    for name in ["first", "second"] {
        shop.apply(&job(name).with_container(json!({"command": null}))).ok();
    }
    shop.apply(&pod("held").with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))).ok();
    eventually("the Jobs' Pods", || shop.kubectl("get pods -o name").out.lines().count() == 3);
    cluster.update("--level Enforce --pss-level Baseline --failure-policy Fail");
    activate(&[&alone("any", json!({"module": "builtin://latest-tag"}))]);
    ours().kubectl("scale deployment safeguards --replicas 0").ok();
    eventually("no webhook Pod", || ours().kubectl("get pods -o name").out.is_empty());

    shop.kubectl("delete job first --cascade=foreground --timeout 60s").ok();
    shop.kubectl("delete pod held --wait=false").ok();
    shop.kubectl("label pod held a=b").exits(1).says("failed calling webhook");
    shop.kubectl(r#"patch pod held -p '{"metadata":{"finalizers":null}}'"#).ok();
    shop.kubectl(&format!("delete namespace {shop} --timeout 90s")).ok();
    safeguards("delete --yes").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_debug_copy_is_admitted_and_a_lookalike_is_not() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce --pss-level Baseline");
    shop.apply(&pod("web")).ok();
    shop.kubectl("debug web --copy-to a --image localhost:5000/idle --profile baseline").warned("probes");
    shop.kubectl(&format!("debug web --copy-to b --set-image '*={IDLE}' --profile baseline")).ok();
    shop.kubectl(&format!("debug web --copy-to c --image {IDLE} --profile sysadmin")).denied("pss-privileged");
    shop.try_create(&without_probes(pod("d")).with(json!({"metadata": {"labels": null}}))).denied("probes");

    let generated = json!({"metadata": {"name": null, "generateName": "web-"}, "spec": {
        "selector": {"matchLabels": {"app": null, "tier": "a"}}, "template": {"metadata": {"labels": {"app": null, "tier": "a"}}}}});
    shop.try_create(&deployment("web").bare().replicas(2).with(generated)).warned("anti-affinity");
}
