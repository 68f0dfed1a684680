use serde_json::json;

use crate::offline::serve::{refuses_hostile_requests, serves_a_long_stream_in_flat_memory};
use crate::support::cluster::{Cluster, ours, registered_path};
use crate::support::groups::{activate, alone, labelled};
use crate::support::https::Endpoint;
use crate::support::objects::{Spoil, pod, review, service};
use crate::support::{kubectl, sh};

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_pod_withstands_hostile_requests() {
    let cluster = Cluster::with_more_cpu();
    cluster.update("--level Enforce --pss-level Baseline");
    let replica = ours().get("pods")["items"][0].take();
    let (name, address) = (replica["metadata"]["name"].as_str().unwrap(), replica["status"]["podIP"].as_str().unwrap());
    let endpoint = Endpoint::of_replica(&replica).with_token_of(&registered_path("kubectl-safeguards"));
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

#[test]
#[ignore = "needs the test cluster"]
fn only_the_api_server_gets_answers() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    shop.apply(&service("confidential", "web")).ok();
    activate(&[&alone("owned", labelled("team"))]);
    let asking = |object| review(&object).with(json!({"request": {"namespace": shop.0}})).to_string();
    let (clash, unowned) = (asking(service("guess", "web")), asking(pod("a")));
    let (own_path, group_path) = (registered_path("kubectl-safeguards"), registered_path("kubectl-safeguards-groups"));
    let bare_group_path = &group_path[group_path.find("/groups/").unwrap()..];
    let stranger = Endpoint::of_replica(&ours().get("pods")["items"][0]);

    assert!(stranger.post(&own_path, &clash).1.contains("confidential"));
    assert!(stranger.post(&group_path, &unowned).1.contains("owned says no"));
    for (caller, path, body) in [
        (stranger.clone(), "/validate", &clash),
        (stranger.clone(), "/token/0123/generation/1/validate", &clash),
        (stranger.clone(), bare_group_path, &unowned),
        // A tenant can learn its own group's token, which opens nothing else.
        (stranger.with_token_of(&group_path), "/validate", &clash),
        (stranger.with_token_of(&group_path), &bare_group_path.replace("owned", "a/owned"), &unowned),
        (stranger.with_token_of(&own_path), "/check-group", &unowned),
        (stranger.with_token_of(&own_path), bare_group_path, &unowned),
    ] {
        assert_eq!(caller.post(path, body), (403, "only the API server may call this webhook\n".into()), "{path}");
    }

    // More busy strangers than there is room for do not displace a connection that has shown the token.
    let mut trusted = stranger.connect();
    assert_eq!(trusted.post(&own_path, clash.as_bytes()).0, 200);
    let busy = |_| {
        let mut connection = stranger.connect();
        connection.send("GET /healthz", 0, b"");
        connection.receive();
        connection
    };
    let _strangers: Vec<_> = (0..600).map(busy).collect();
    assert_eq!(trusted.post(&own_path, clash.as_bytes()).0, 200);
}
