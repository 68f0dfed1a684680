use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, deployment, job, limit_range, pod};
use crate::support::{Folder, program, sh};

fn resources(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]["resources"]
}

#[test]
#[ignore = "needs the test cluster"]
fn applying_again_rolls_nothing_and_a_later_request_is_kept() {
    let cluster = Cluster::installed();
    cluster.update("--level Enforce");
    for apply in ["apply", "apply --server-side"] {
        let (shop, bare) = (cluster.namespace("shop"), deployment("web").bare());
        shop.send(apply, &bare).warned("resource-requests").warned("anti-affinity");
        let stored = shop.get("deployment web");
        let amounts = json!({"cpu": "500m", "memory": "2Gi"});
        assert_eq!(*resources(&stored), json!({"requests": amounts, "limits": amounts}));
        let spec = &stored["spec"]["template"]["spec"];
        assert_eq!(
            spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0]["weight"],
            100
        );
        assert_eq!(spec["topologySpreadConstraints"][0]["whenUnsatisfiable"], "ScheduleAnyway");

        let tiny = deployment("tiny").with_container(json!({"resources": {"requests": {"cpu": "1m"}}}));
        let unlabelled = deployment("other").bare().with(json!({"spec": {
            "selector": {"matchLabels": {"app": null, "tier": "a"}}, "template": {"metadata": {"labels": {"app": null, "tier": "a"}}}}}));
        for object in [&bare, &tiny, &unlabelled] {
            let name = format!("deployment {}", object["metadata"]["name"].as_str().unwrap());
            shop.send(apply, object).ok();
            let first = shop.get(&name);
            shop.send(apply, object).ok();
            assert_eq!(shop.get(&name)["spec"], first["spec"], "{apply} {name}");
        }
        assert_eq!(shop.kubectl("get replicasets -o name").out.lines().count(), 3);

        let larger = bare.with_container(json!({"resources": {"requests": {"memory": "8Gi"}}}));
        for _ in 0..2 {
            shop.send(apply, &larger).ok();
            assert_eq!(
                *resources(&shop.get("deployment web")),
                json!({"requests": {"cpu": "500m", "memory": "8Gi"}, "limits": {"cpu": "500m"}})
            );
        }

        let tiny_request = json!({"resources": {"requests": {"cpu": "1m"}}});
        for immutable in [
            job("bare").bare(),
            job("tiny").with_container(tiny_request.clone()),
            pod("tiny").with_container(tiny_request),
        ] {
            shop.send(apply, &immutable).warned("resource-requests");
            shop.send(apply, &immutable).ok();
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_mutated_pod_runs() {
    let cluster = Cluster::installed();
    cluster.update("--level Enforce");
    let shop = cluster.namespace("shop");
    shop.apply(&deployment("web").bare().replicas(1)).ok();
    shop.apply(&pod("alone").bare()).warned("resource-requests");
    shop.await_rollout("deployment/web");
    shop.kubectl("wait pod/alone --for condition=Ready --timeout 120s").ok();
    assert_eq!(shop.kubectl("get pods -o jsonpath={..spec.containers[0].resources.limits.memory}").out, "2Gi 2Gi");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_limit_range_never_makes_the_mutation_invalid() {
    let cluster = Cluster::installed();
    cluster.update("--level Enforce");
    for (limits, memory) in [
        (json!({"type": "Container", "max": {"memory": "1Gi", "cpu": "100m"}}), "1Gi"),
        (json!({"type": "Pod", "max": {"memory": "1Gi", "cpu": "100m"}}), "1Gi"),
        (
            json!({"type": "Container", "default": {"memory": "64Mi", "cpu": "50m"}, "maxLimitRequestRatio": {"memory": "1"}}),
            "64Mi",
        ),
    ] {
        let shop = cluster.namespace("shop");
        shop.apply(&limit_range(limits)).ok();
        shop.apply(&deployment("web").bare().replicas(1)).ok();
        assert_eq!(resources(&shop.get("deployment web"))["limits"]["memory"], memory);
        shop.await_rollout("deployment/web");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn helm_and_the_scale_subresource_work_at_enforce() {
    program("helm");
    let cluster = Cluster::installed();
    cluster.update("--level Enforce --pss-level Restricted --failure-policy Fail");
    let (shop, chart) = (cluster.namespace("shop"), Folder::new());
    chart.write("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    let template = deployment("web")
        .replicas(1)
        .with_container(json!({"env": [{"name": "RELEASE", "value": "{{ .Values.release }}"}]}));
    chart.write("templates/web.yaml", template.with_pod(json!({"topologySpreadConstraints": null})).to_string());
    let release = || shop.kubectl("get deployment web -o jsonpath={..env[0].value}").out;
    let helm = |arguments: &str| sh(&format!("helm -n {shop} {arguments} --wait --timeout 120s")).ok();
    helm(&format!("install web {} --set release=one", chart.path().display()));
    helm(&format!("upgrade web {} --set release=two", chart.path().display()));
    assert_eq!(release(), "two");
    helm("rollback web 1");
    assert_eq!(release(), "one");
    shop.kubectl(r#"patch deployment web --subresource scale --type merge -p '{"spec":{"replicas":2}}'"#).silent();
    shop.await_rollout("deployment/web");
    assert_eq!(shop.get("deployment web")["status"]["readyReplicas"], 2);
}
