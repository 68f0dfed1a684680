use base64::Engine;
use serde_json::json;

use crate::offline::serve::{refuses_hostile_requests, serves_a_long_stream_in_flat_memory};
use crate::support::cluster::{Cluster, ours};
use crate::support::https::Endpoint;
use crate::support::objects::{Spoil, pod};
use crate::support::{kubectl, sh};

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_pod_withstands_hostile_requests() {
    let cluster = Cluster::with_more_cpu();
    cluster.update("--level Enforce --pss-level Baseline");
    let replica = ours().get("pods")["items"][0].take();
    let (name, address) = (replica["metadata"]["name"].as_str().unwrap(), replica["status"]["podIP"].as_str().unwrap());
    let ca = base64::prelude::BASE64_STANDARD
        .decode(ours().get("secret safeguards-tls")["data"]["ca.crt"].as_str().unwrap())
        .unwrap();
    let endpoint = Endpoint::new(&format!("{address}:10250"), "safeguards.safeguards-system.svc", &ca);
    refuses_hostile_requests(&endpoint);

    let in_this_pod = format!(
        "for p in $(pgrep -f '^/kubectl-safeguards serve'); do grep -qa HOSTNAME={name} /proc/$p/environ && echo $p; done"
    );
    serves_a_long_stream_in_flat_memory(&endpoint, sh(&in_this_pod).out.trim().parse().unwrap());
    sh(&format!("curl -sf http://{address}:8080/metrics"))
        .ok()
        .says("safeguards_reviews_total{phase=\"validate\",outcome=\"denied\"}");
    assert_eq!(ours().get(&format!("pod {name}"))["status"]["containerStatuses"][0]["restartCount"], 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn padding_is_no_way_in_while_failing_open() {
    let cluster = Cluster::installed();
    cluster.update("--level Enforce --pss-level Baseline");
    let padded = pod("a").with_container(json!({"env": [{"name": "PADDING", "value": "<".repeat(1 << 20)}]}));
    let shop = cluster.namespace("shop");
    // kubectl would write each `<` as six bytes itself, and go past the API server's limit.
    let post = |object: &serde_json::Value| {
        crate::support::run::piped(
            &format!("kubectl create --raw '/api/v1/namespaces/{shop}/pods?dryRun=All' -f -"),
            object.to_string(),
        )
    };
    post(&padded).ok();
    post(&padded.privileged()).denied("pss-privileged");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_service_account_has_only_what_it_needs() {
    let cluster = Cluster::installed();
    let as_webhook = "--as system:serviceaccount:safeguards-system:safeguards";
    let shop = cluster.namespace("shop");
    shop.kubectl("create secret generic private").ok();
    for refused in ["get secret private", "get secrets", "create secret generic a", "get configmaps"] {
        shop.kubectl(&format!("{refused} {as_webhook}")).exits(1).says("forbidden");
    }
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        let other =
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "other"}});
        for verb in ["create", "apply --server-side"] {
            shop.send(&format!("{verb} {as_webhook}"), &other).exits(1).says("forbidden");
        }
        shop.apply(&other).ok();
        let changes = ["label --overwrite KIND other a=b", "delete KIND other"]
            .map(|change| kubectl(&format!("{} {as_webhook}", change.replace("KIND", kind))));
        shop.send("delete", &other).ok();
        changes.into_iter().for_each(|change| _ = change.exits(1).says("forbidden"));
    }
    kubectl(&format!("patch deploymentsafeguards default --type merge -p {{}} {as_webhook}"))
        .exits(1)
        .says("forbidden");

    kubectl("create clusterrolebinding viewer --clusterrole view --user viewer").ok();
    let shown = kubectl("safeguards show --as viewer");
    kubectl("delete clusterrolebinding viewer").ok();
    shown.ok().says("2 of 2 ready").says("you lack the permission to check this");
}
