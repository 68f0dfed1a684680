use serde_json::json;

use crate::support::cluster::{Cluster, ours, stored_spec};
use crate::support::objects::{Spoil, pod};
use crate::support::{Folder, kubectl, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn the_webhook_runs_on_the_host_network_and_a_downgrade_needs_force() {
    let cluster = Cluster::empty();
    safeguards("create --level Enforce --failure-policy Fail --host-network --port 9550")
        .ok()
        .says("only 1 of 2 replicas run");
    let shop = cluster.namespace("shop");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    safeguards("show").ok().says("1 of 2 ready").says("cannot be scheduled").says("lower --replicas");
    assert_eq!(stored_spec()["failurePolicy"], "Fail");
    ours().kubectl("set resources deployment safeguards --limits memory=1Gi").ok();
    cluster.update("--host-network --replicas 1 --failure-policy Ignore");
    let container = ours().get("deployment safeguards")["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!(
        (&container["ports"][0]["containerPort"], &container["resources"]["limits"]["memory"]),
        (&json!(9550), &json!("1Gi"))
    );
    cluster.update("--host-network=false --replicas 2");
    safeguards("update --image localhost:5000/safeguards:v0.0.1").exits(2).says("the older 0.0.1");
    safeguards("show").ok().says("2 of 2 ready");

    ours().kubectl("label deployment safeguards app.kubernetes.io/version=99.0.0 --overwrite").ok();
    safeguards("update --upgrade").exits(2).says("--force");
    safeguards("show --as nobody").exits(2).says("forbidden");
    cluster.update("--suspend");
    safeguards("show").ok().says("the webhook is 99.0.0");
    cluster.update("--upgrade --force --resume");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
}

/// `kind` itself needs Docker. What it does with an archive is this same import.
#[test]
#[ignore = "needs the test cluster"]
fn a_local_clusters_program_is_given_an_archive_that_containerd_loads() {
    let cluster = Cluster::empty();
    let folder = Folder::new();
    let import =
        r#"exec nsenter --target "$(cat "$CLUSTER_DIR/pid")" --mount ctr --namespace k8s.io images import "$5""#;
    folder.write(
        "kind",
        format!("#!/bin/sh\n[ \"$1 $2 $3 $4\" = 'load image-archive --name dev' ] || exit 1\n{import}\n"),
    );
    let advert = kubectl("-n kube-public get configmap local-registry-hosting -o json").ok().json();
    kubectl("-n kube-public delete configmap local-registry-hosting").ok();
    let created = folder.sh("chmod +x kind && cp $KUBECONFIG config && export KUBECONFIG=config PATH=$PWD:$PATH && \
         kubectl config rename-context test kind-dev && kubectl safeguards create --level Enforce");
    crate::support::cluster::Namespace("kube-public".into())
        .send("create", &advert.with(json!({"metadata": {"resourceVersion": null}})))
        .ok();
    created.ok().says("Loading the image with kind");
    cluster.namespace("shop").try_create(&pod("a").image("nginx")).denied("latest-tag");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_push_uses_the_docker_configs_credentials() {
    let _cluster = Cluster::installed();
    let folder = Folder::new();
    // The bcrypt hash of "secret".
    folder.write("htpasswd", "alice:$2b$05$USkgV3ojOp574BMlqTTLTe1ZIAA8a/kQ0EGbkkkewFsPrTe8OM6Ye\n");
    let auth = "auth: {htpasswd: {realm: test, path: htpasswd}}";
    folder.write(
        "registry.yaml",
        format!("version: 0.1\nstorage: {{inmemory: {{}}}}\nhttp: {{addr: '127.0.0.1:5443'}}\n{auth}\n"),
    );
    folder.write("docker/config.json", json!({"auths": {"localhost:5443": {"auth": "YWxpY2U6c2VjcmV0"}}}).to_string());
    let push = "kubectl safeguards image --push localhost:5443/team/safeguards";
    let with_registry = |command: &str| {
        let wait = "for _ in $(seq 100); do curl -s localhost:5443 && break; sleep 0.1; done";
        folder.sh(&format!(
            "{{ docker-registry serve registry.yaml >log 2>&1 & }}; trap \"kill $!; wait\" EXIT; {wait}; {command}"
        ))
    };
    with_registry(&format!("DOCKER_CONFIG=none {push}")).exits(2).says("docker login localhost:5443");
    let config = with_registry(&format!("export DOCKER_CONFIG=docker; crane config $({push})")).ok().json();
    assert_eq!(config["config"]["User"], "65532:65532");
}
