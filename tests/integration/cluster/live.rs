use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, deployment, limit_range, pod, service};
use crate::support::run::{piped, rules_of};
use crate::support::safeguards;

fn titles(results: &[Value]) -> Vec<String> {
    results.iter().map(|it| format!("{} {} {}", it["kind"], it["name"], it["verdict"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn live_objects_are_judged_as_new_and_pods_under_their_workload() {
    let cluster = Cluster::installed();
    let (shop, other) = (cluster.namespace("shop"), cluster.namespace("other"));
    shop.apply(&deployment("web").bare().with_container(json!({"readinessProbe": null})).replicas(1)).ok();
    shop.apply(&pod("alone")).ok();
    shop.apply(&service("a", "web")).ok();
    shop.apply(&service("b", "web")).ok();
    other.apply(&deployment("fine")).ok();
    shop.await_rollout("deployment/web");
    let version = shop.get("deployment web")["metadata"]["resourceVersion"].clone();
    let live = |arguments: &str| safeguards(&format!("dry-run -o json --live {arguments}"));

    let all = ["Deployment web warned", "Pod alone allowed", "Service a warned", "Service b warned"];
    assert_eq!(titles(&live(&format!("-n {shop}")).ok().results()), all);
    let enforced = live(&format!("deploy/web -n {shop} --level Enforce")).exits(1).results();
    assert_eq!((rules_of(&enforced[0]), enforced[0]["patch"][0]["op"].is_string()), (vec!["probes".into()], true));
    assert_eq!(titles(&live(&format!("pods -n {shop}")).results()), all[..2]);
    assert_eq!(titles(&live(&format!("-n {shop} -l app=web")).results()), all[..1]);
    let everywhere = titles(&live("-A").results());
    for expected in ["Deployment fine allowed", "Deployment safeguards excluded", "Node node-1 allowed", all[0]] {
        assert!(everywhere.contains(&expected.into()), "{expected} in {everywhere:?}");
    }
    live(&format!("deploy/missing -n {shop}")).exits(2).says("there is no Deployment");
    live("configmaps").exits(2).says("no rule judges");
    live(&format!("-n {shop} --as nobody")).exits(2).says("forbidden");
    safeguards(&format!("dry-run --live deploy/web -n {shop} --level Enforce --diff")).says("+            cpu: 500m");
    assert_eq!(shop.get("deployment web")["metadata"]["resourceVersion"], version);

    // A Pod that differs from its template, as after sidecar injection.
    shop.kubectl("set image pods --selector app=web main=localhost:5001/other:1").ok();
    let with_sidecar = live(&format!("-n {shop} --allowed-images localhost:5000")).results();
    assert_eq!((with_sidecar.len(), rules_of(&with_sidecar[0]).pop().unwrap()), (4, "allowed-images".into()));
}

#[test]
#[ignore = "needs the test cluster"]
fn from_cluster_predicts_what_apply_does() {
    let cluster = Cluster::installed();
    let legacy = deployment("legacy")
        .bare()
        .image("nginx")
        .with_container(json!({"ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5}}}));
    let shops = ["apply", "apply --server-side"].map(|apply| {
        let shop = cluster.namespace("shop");
        shop.send(apply, &legacy).ok();
        shop.send(apply, &deployment("root").privileged()).ok();
        shop.send(apply, &service("first", "web")).ok();
        shop.apply(&limit_range(json!({"type": "Container", "max": {"memory": "1Gi"}}))).ok();
        (shop, apply)
    });
    // The privileged Deployment could make no Pod under Baseline. It stays, to be updated below.
    cluster.update("--level Enforce --pss-level Baseline --allow-disruption");
    for (shop, apply) in shops {
        for (object, verdict) in [
            (deployment("new").image("nginx"), "denied"),
            (deployment("new").bare(), "allowed"),
            (legacy.clone(), "warned"),
            (legacy.clone().replicas(3), "warned"),
            (legacy.clone().image("httpd"), "denied"),
            (legacy.clone().with_container(json!({"ports": null})), "denied"),
            (legacy.clone().image("nginx:1"), "allowed"),
            (deployment("root"), "allowed"),
            (service("second", "web"), "denied"),
            (service("first", "web"), "allowed"),
        ] {
            let predict = |format: &str| {
                piped(
                    &format!("kubectl safeguards dry-run --from-cluster -f - -n {shop} -o {format}"),
                    object.to_string(),
                )
            };
            let (result, real) =
                (predict("json").results().remove(0), shop.send(&format!("{apply} --dry-run=server -o json"), &object));
            assert_eq!(
                (result["verdict"].as_str().unwrap(), real.code != 0),
                (verdict, verdict == "denied"),
                "{apply} {object}\n{real}"
            );
            assert!(rules_of(&result).iter().all(|rule| real.err.contains(&format!("[{rule}] "))), "{real}");
            assert_eq!(
                result["patch"] != json!([]),
                real.err.contains("] Set resources") || real.err.contains("] Added a"),
                "{real}"
            );
            if real.err.contains("memory limit") {
                assert!(
                    real.err.contains("memory limit 1Gi") && predict("manifests").out.contains("memory: 1Gi"),
                    "{real}"
                );
            }
        }
    }
}
