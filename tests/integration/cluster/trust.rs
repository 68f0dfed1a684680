//! Trust rests on what a sender cannot forge, and the platforms' own work gets through.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Namespace};
use crate::support::objects::{Spoil, deployment, job, namespace, pod, service};
use crate::support::run::piped;
use crate::support::{eventually, kubectl};

const AS_ADMIN: &str = "--as-group system:masters --as";

fn untagged(workload: Value) -> Value {
    workload.image("nginx")
}

fn owned_by(api_version: &str, kind: &str, object: Value) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "controller": true});
    object.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn predict(namespace: &Namespace, flags: &str, object: &Value) -> Value {
    let command = format!("kubectl safeguards dry-run --from-cluster -n {namespace} {flags} -o json -f -");
    piped(&command, object.to_string()).results().remove(0)["verdict"].clone()
}

#[test]
#[ignore = "needs the test cluster"]
fn only_an_owners_real_controller_is_an_operator() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    shop.kubectl(&format!("create rolebinding edit --clusterrole edit --group system:serviceaccounts:{shop}")).ok();
    kubectl(&format!("create clusterrolebinding {shop} --clusterrole view --group system:serviceaccounts:{shop}")).ok();
    shop.kubectl("create role operator --verb update --resource statefulsets/status").ok();
    shop.kubectl(&format!("create rolebinding operator --role operator --serviceaccount {shop}:operator")).ok();
    cluster.update("--level Enforce");

    for (account, api_version, kind, is_operator) in [
        ("ci", "v1", "ConfigMap", false),
        ("ci", "apps/v1", "StatefulSet", false),
        ("ci", "example.com/v1", "Invented", false),
        ("operator", "v1", "ConfigMap", false),
        ("operator", "apps/v1", "StatefulSet", true),
    ] {
        let sender = format!("--as system:serviceaccount:{shop}:{account}");
        let object = owned_by(api_version, kind, untagged(deployment("web")));
        let sent = shop.send(&format!("create --dry-run=server {sender}"), &object);
        _ = if is_operator { sent.warned("latest-tag") } else { sent.denied("latest-tag") };
        assert_eq!(predict(&shop, &sender, &object), if is_operator { "warned" } else { "denied" }, "{account} {kind}");
    }
    kubectl(&format!("delete clusterrolebinding {shop}")).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn only_kubernetes_own_controllers_skip_the_best_practices() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce");
    let send = |account: &str, object: Value| {
        shop.send(
            &format!("create --dry-run=server {AS_ADMIN} system:serviceaccount:kube-system:{account}"),
            &untagged(object),
        )
    };
    for object in [pod("a"), job("a"), deployment("a").with(json!({"kind": "ReplicaSet"}))] {
        send("argocd-manager", object).denied("latest-tag");
    }
    send("job-controller", pod("a")).silent();
    send("job-controller", job("a")).denied("latest-tag");
    send("cronjob-controller", job("a")).silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_new_node_can_join_and_its_labels_are_judged_through_every_door() {
    let cluster = Cluster::installed();
    let taint = json!({"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"});
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "joining"}, "spec": {"taints": [taint]}});
    piped("kubectl create -f -", node.to_string()).ok();
    cluster.update("--level Enforce");

    let patch = |flags: &str, patch: Value| kubectl(&format!("patch node joining --type merge {flags} -p '{patch}'"));
    let joined = patch("", json!({"metadata": {"labels": {"pool": "a"}}, "spec": {"taints": null}}));
    let label = json!({"metadata": {"labels": {"disk": "ssd"}}});
    let by_k3s_admin = patch(&format!("{AS_ADMIN} system:admin"), label.clone());
    let through_status = patch("--subresource status", label.clone());
    let only_status = patch("--subresource status", json!({"status": {"phase": "Running"}}));
    let by_talos = patch(&format!("{AS_ADMIN} talos:admin"), label);
    kubectl("delete node joining").ok();
    joined.silent();
    by_k3s_admin.denied("node-edits");
    through_status.denied("node-edits");
    only_status.silent();
    by_talos.silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_resize_cannot_take_a_pods_requests_away() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce");
    shop.apply(&pod("web")).ok();
    let removal = r#"[{"op":"remove","path":"/spec/containers/0/resources/requests/cpu"}]"#;
    shop.kubectl(&format!("patch pod web --subresource resize --type json -p '{removal}'"))
        .exits(1)
        .says("cannot be removed");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_later_add_on_of_aks_is_left_alone_and_a_tenant_cannot_pose_as_one() {
    let cluster = Cluster::installed();
    cluster.update("--level Enforce --pss-level Baseline");
    let add_on = cluster.namespace("app-routing-system");
    let forged = cluster.namespace("forged");
    let label = json!({"metadata": {"labels": {"kubernetes.azure.com/managedby": "aks"}}});
    kubectl(&format!("patch namespace {add_on} {AS_ADMIN} aksService -p '{label}'")).silent();
    for subresource in ["", "--subresource status"] {
        kubectl(&format!("patch namespace {forged} {subresource} -p '{label}'")).warned("reserved-labels");
    }
    let created = piped("kubectl create --dry-run=server -o json -f -", namespace("new", "").with(label).to_string());
    assert!(created.ok().json()["metadata"]["labels"]["kubernetes.azure.com/managedby"].is_null());
    kubectl(&format!("annotate namespace {add_on} a=b")).silent();

    let agent = deployment("agent").bare().privileged();
    add_on.try_create(&agent).silent();
    forged.try_create(&agent).denied("pss-privileged");
    assert_eq!([predict(&add_on, "", &agent), predict(&forged, "", &agent)], ["allowed", "denied"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn argo_rollouts_services_and_unchanged_rollouts_pass() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce");
    shop.apply(&service("till", "till")).ok();
    let preview = service("till-preview", "till");
    eventually("the first Service being known", || shop.try_create(&preview).code != 0);
    cluster.update("--level Warn");

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "rollouts.argoproj.io"},
        "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": "Rollout", "plural": "rollouts"},
                 "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]}});
    shop.apply(&crd).ok();
    kubectl("wait --for condition=Established crd/rollouts.argoproj.io").ok();
    let as_rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"});
    let legacy = untagged(deployment("legacy").with(as_rollout)).with_container(json!({"resources": null}));
    shop.apply(&legacy).ok();
    // Argo's controller writes the spec back from its Go types.
    let empty = r#"[{"op":"add","path":"/spec/template/spec/containers/0/resources","value":{}}]"#;
    shop.kubectl(&format!("patch rollout legacy --type json -p '{empty}'")).ok();
    cluster.update("--level Enforce");

    let reapplied = shop.apply(&legacy);
    let for_rollout = shop.try_create(&preview);
    let predicted = predict(&shop, "", &preview);
    shop.apply(&deployment("till").replicas(1)).ok();
    let for_deployment = shop.try_create(&preview);
    kubectl("delete crd rollouts.argoproj.io").ok();
    reapplied.warned("latest-tag");
    for_rollout.warned("unique-selectors");
    assert_eq!(predicted, "warned");
    for_deployment.denied("unique-selectors");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_latest_standard_is_the_clusters_own() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    cluster.update("--level Enforce --pss-level Restricted");
    let root = pod("a").with_pod(json!({"hostUsers": false, "securityContext": {"runAsNonRoot": null}}));
    shop.try_create(&root).denied("pss-run-as-non-root");
    assert_eq!(predict(&shop, "", &root), "denied");
    piped("kubectl safeguards dry-run --pss-level Restricted -f -", root.to_string()).ok();
}
