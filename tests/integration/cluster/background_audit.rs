//! The webhook's own audits.

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::cluster::{Cluster, create, ours};
use crate::support::objects::{Spoil, deployment, list, storage_class};
use crate::support::run::piped;
use crate::support::{eventually, kubectl, safeguards, sh};

/// With the fields of the working group's schema that Policy Reporter reads, and no others.
fn definition(kind: &str, scope: &str) -> Value {
    let object = |fields: Value| json!({"type": "object", "properties": fields});
    let (text, number, plural) = (json!({"type": "string"}), json!({"type": "integer"}), kind.to_lowercase() + "s");
    let result = object(json!({
        "source": text, "policy": text, "category": text, "message": text, "scored": {"type": "boolean"},
        "result": {"type": "string", "enum": ["pass", "fail", "warn", "error", "skip"]},
        "severity": {"type": "string", "enum": ["critical", "high", "low", "medium", "info"]},
        "timestamp": object(json!({"seconds": number, "nanos": number})), "properties": {"type": "object", "additionalProperties": text},
    }));
    let schema = object(json!({
        "scope": object(json!({"apiVersion": text, "kind": text, "name": text, "namespace": text, "uid": text})),
        "summary": object(json!({"pass": number, "fail": number, "warn": number, "error": number, "skip": number})),
        "results": {"type": "array", "items": result},
    }));
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.wgpolicyk8s.io")}, "spec": {
        "group": "wgpolicyk8s.io", "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1alpha2", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]}})
}

fn await_two_passes() {
    let time = || ours().get("deploymentsafeguards default")["status"]["audit"]["time"].clone();
    for _ in 0..2 {
        let before = time();
        eventually("the next pass", || time() != before);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn fixing_a_workload_clears_it_from_show_the_gauges_and_its_report() {
    let cluster = Cluster::empty();
    let definitions =
        list([definition("PolicyReport", "Namespaced"), definition("ClusterPolicyReport", "Cluster")]).to_string();
    piped("kubectl apply -f - && kubectl wait crd --all --for condition=Established", &definitions).ok();
    let shop = cluster.namespace("shop");
    shop.apply(&list([
        deployment("fixed").image("nginx"),
        deployment("left").privileged(),
        deployment("good"),
        storage_class("kubernetes.io/aws-ebs"),
    ]))
    .ok();
    shop.apply(
        &json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": "theirs"}}),
    )
    .ok();
    create("--level Warn --pss-level Baseline --audit-interval 5s");
    let reports = || kubectl("get policyreports,clusterpolicyreports -A -o json").ok().objects();
    let report_on = |name: &str| reports().into_iter().find(|report| report["scope"]["name"] == name);
    let gauges = || -> Vec<String> {
        let addresses = ours().kubectl("get pods -o jsonpath='{.items[*].status.podIP}'").ok().out;
        addresses.split(' ').map(|address| sh(&format!("curl -sf http://{address}:8080/metrics")).ok().out).collect()
    };
    let by_tag = "safeguards_audit_failing_objects_by_rule{rule=\"latest-tag\"} 1";
    eventually("the first pass", || reports().len() == 4 && gauges().iter().all(|text| text.contains(by_tag)));
    safeguards("show").ok().says("50% compliant: 3 of 6 objects").says(&format!("Deployment {shop}/fixed"));
    let (left, uid) = (report_on("left").unwrap(), shop.get("deployment left")["metadata"]["uid"].take());
    let first = &left["results"][0];
    assert_eq!(
        json!([first["policy"], first["result"], first["severity"], left["summary"]["warn"]]),
        json!(["pss-privileged", "warn", "high", 1])
    );
    assert_eq!([&left["scope"]["uid"], &left["metadata"]["ownerReferences"][0]["uid"]], [&uid; 2]);
    assert_eq!(report_on("fast").unwrap()["kind"], "ClusterPolicyReport");

    shop.apply(&deployment("fixed")).ok();
    await_two_passes();
    safeguards("show").ok().says("66.6% compliant").says(&format!("Deployment {shop}/left")).never_says("/fixed");
    assert!(
        gauges().iter().all(|text| !text.contains(by_tag) && text.contains("safeguards_audit_compliant_objects 4"))
    );
    assert_eq!(
        (report_on("fixed"), report_on("left")),
        (None, Some(left)),
        "what has not changed is not written again"
    );
    let log = ours().kubectl("logs --selector app.kubernetes.io/name --tail 1000").ok().out;
    let mut passes: Vec<jiff::Timestamp> =
        log.lines().filter(|line| line.contains("\"audited\"")).map(|line| line[14..41].parse().unwrap()).collect();
    passes.sort();
    assert!(
        passes.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_secs() >= 3),
        "one replica at a time: {passes:?}"
    );

    // What a pass cannot list is named, and keeps its reports.
    let role = ours().get("clusterrole kubectl-safeguards").with(json!({"metadata": {"resourceVersion": null}}));
    piped("kubectl replace -f -", role.to_string().replace("\"storageclasses\"", "\"others\"")).ok();
    eventually("a partial pass", || safeguards("show").out.contains("cannot list storageclasses"));
    await_two_passes();
    assert!(report_on("fast").is_some() && gauges().iter().all(|text| text.contains("safeguards_audit_errors 1")));
    piped("kubectl replace -f -", role.to_string()).ok();
    // A pass that fails altogether says so, and is tried again.
    let in_namespace = ours().get("role safeguards").with(json!({"metadata": {"resourceVersion": null}})).to_string();
    piped("kubectl replace -f -", in_namespace.replace("\"leases\"", "\"others\"")).ok();
    eventually("a failed pass", || safeguards("show").out.contains("the background audit failed"));
    piped("kubectl replace -f -", in_namespace).ok();
    eventually("a whole pass", || !safeguards("show").out.contains("incomplete"));

    safeguards("update --audit-interval 1s").exits(2).says("5s or more");
    safeguards("update --audit-interval 0").ok();
    eventually("the audit to end", || reports().len() == 1 && !safeguards("show").out.contains("compliant"));
    // This strands the privileged Deployment, whose report must then say "fail".
    cluster.update("--audit-interval 1h --level Enforce --allow-disruption");
    eventually("a pass for the new configuration", || {
        report_on("left").is_some_and(|report| report["summary"]["fail"] == 1)
    });
    safeguards("delete --yes").ok();
    assert_eq!(reports().iter().map(|report| &report["metadata"]["name"]).collect::<Vec<_>>(), ["theirs"]);
    piped("kubectl delete storageclass fast && kubectl delete -f -", definitions).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn turning_it_off_ends_a_pass_that_is_under_way() {
    let cluster = Cluster::disposable();
    let definition = definition("PolicyReport", "Namespaced").to_string();
    cluster.update("--audit-interval 0");
    piped("kubectl apply -f - && kubectl wait crd --all --for condition=Established", &definition).ok();
    let (shop, api) = (cluster.namespace("shop"), Api::through("kubectl"));
    for index in 0..1000 {
        let metadata =
            json!({"name": format!("s{index}"), "namespace": shop.0, "labels": {"kubernetes.azure.com/a": "b"}});
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}});
        assert_eq!(api.create(&service, "").code, 201);
    }
    let reports = || shop.kubectl("get policyreports -o name").ok().out.lines().count();
    let log = || ours().kubectl("logs --selector app.kubernetes.io/name --tail 1000").ok().out;
    let passes = log().matches("\"audited\"").count();
    cluster.update("--audit-interval 1h");
    eventually("the first reports", || reports() > 0);
    cluster.update("--audit-interval 0");
    eventually("their removal", || {
        reports() == 0 && ours().get("lease safeguards-audit")["spec"]["holderIdentity"].is_null()
    });
    assert_eq!(log().matches("\"audited\"").count(), passes, "the pass was not finished");
    piped("kubectl delete -f -", definition).ok();
}
