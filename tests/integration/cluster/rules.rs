use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, daemon_set, deployment, pod, service, storage_class};
use crate::support::run::piped;
use crate::support::{eventually, kubectl, safeguards};

#[derive(PartialEq)]
enum AtEnforce {
    Denied,
    Mutated,
}

fn namespaced(rule: &str, bad: Value, good: Value, at_enforce: AtEnforce) {
    let cluster = Cluster::installed();
    let (shop, excluded) = (cluster.namespace("shop"), cluster.namespace("excluded"));
    for namespace in [&shop, &excluded] {
        namespace.apply(&service("first", "web")).ok();
    }
    let stored_as_sent = excluded.try_create(&good).json()["spec"]["template"]["spec"]["containers"].clone();
    cluster.update(&format!("--excluded-ns {excluded} --allowed-images localhost:5000"));
    let unchanged = excluded.try_create(&bad).silent().json()["spec"]["template"].clone();
    assert_eq!(shop.try_create(&bad).warned(rule).json()["spec"]["template"], unchanged);
    shop.try_create(&good).silent();

    cluster.update("--level Enforce");
    match at_enforce {
        AtEnforce::Denied => drop(shop.try_create(&bad).denied(rule)),
        AtEnforce::Mutated => assert_ne!(shop.try_create(&bad).warned(rule).json()["spec"]["template"], unchanged),
    }
    assert_eq!(shop.try_create(&good).silent().json()["spec"]["template"]["spec"]["containers"], stored_as_sent);
    assert_eq!(excluded.try_create(&bad).silent().json()["spec"]["template"], unchanged);
}

fn web() -> Value {
    deployment("web").replicas(2)
}

#[test]
#[ignore = "needs the test cluster"]
fn probes() {
    namespaced("probes", web().with_container(json!({"readinessProbe": null})), web(), AtEnforce::Denied);
}

#[test]
#[ignore = "needs the test cluster"]
fn resource_requests() {
    namespaced("resource-requests", web().with_container(json!({"resources": null})), web(), AtEnforce::Mutated);
}

#[test]
#[ignore = "needs the test cluster"]
fn anti_affinity() {
    namespaced("anti-affinity", web().with_pod(json!({"topologySpreadConstraints": null})), web(), AtEnforce::Mutated);
}

#[test]
#[ignore = "needs the test cluster"]
fn latest_tag() {
    namespaced("latest-tag", web().image("localhost:5000/idle"), web(), AtEnforce::Denied);
}

#[test]
#[ignore = "needs the test cluster"]
fn allowed_images() {
    namespaced("allowed-images", web().image("localhost:5001/idle:1.0"), web(), AtEnforce::Denied);
}

#[test]
#[ignore = "needs the test cluster"]
fn reserved_labels() {
    let labelled = web().with(json!({"metadata": {"labels": {"kubernetes.azure.com/team": "a"}}}));
    namespaced("reserved-labels", labelled, web(), AtEnforce::Denied);
}

#[test]
#[ignore = "needs the test cluster"]
fn unique_selectors() {
    namespaced("unique-selectors", service("second", "web"), service("second", "api"), AtEnforce::Denied);
}

#[test]
#[ignore = "needs the test cluster"]
fn csi_storage_class() {
    let cluster = Cluster::installed();
    let any = cluster.namespace("any");
    let (bad, good) = (storage_class("kubernetes.io/azure-disk"), storage_class("disk.csi.azure.com"));
    any.try_create(&bad).warned("csi-storage-class");
    // A glob makes the registration read `request.namespace`, which a cluster-scoped request lacks.
    cluster.update("--level Enforce --excluded-ns 'any-*' --failure-policy Fail");
    any.try_create(&bad).denied("csi-storage-class");
    any.try_create(&good).silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn node_edits() {
    let cluster = Cluster::installed();
    let edit = |arguments: &str| kubectl(&format!("{arguments} --dry-run=server"));
    edit("label node node-1 disk=ssd").warned("node-edits");
    cluster.update("--level Enforce");
    edit("label node node-1 disk=ssd").denied("node-edits").never_says("Azure");
    edit("taint node node-1 a=b:NoSchedule").denied("node-edits");
    edit("label node node-1 kubernetes.azure.com/mode=system").denied("reserved-labels");
    edit("annotate node node-1 a=b").silent();
    edit("label node node-1 node-role.kubernetes.io/worker=").silent();
    edit("label node node-1 disk=ssd --as system:serviceaccount:a:autoscaler --as-group system:masters").silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn reserved_taints() {
    let cluster = Cluster::installed();
    let taint = |key: &str| kubectl(&format!("taint node node-1 {key}=true:NoSchedule --dry-run=server -o json"));
    assert_eq!(
        taint("CriticalAddonsOnly").warned("reserved-taints").json()["spec"]["taints"][0]["key"],
        "CriticalAddonsOnly"
    );
    cluster.update("--level Enforce");
    assert_eq!(taint("CriticalAddonsOnly").warned("reserved-taints").json()["spec"]["taints"], Value::Null);
    taint("node.kubernetes.io/a").silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn pod_security_levels_deny_at_apply_time() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let as_root = web().with_pod(json!({"securityContext": null}));
    cluster.update("--level Enforce");
    shop.try_create(&web().privileged()).silent();
    cluster.update("--pss-level Baseline");
    shop.apply(&web().privileged())
        .denied("pss-privileged")
        .says("spec.template.spec.containers[0].securityContext.privileged");
    shop.try_create(&as_root).silent();
    cluster.update("--pss-level Restricted");
    shop.apply(&as_root).denied("pss-run-as-non-root").denied("pss-seccomp");
    shop.try_create(&web()).silent();
}

#[test]
#[ignore = "needs the test cluster"]
fn single_rules_and_namespaces_have_their_own_levels_in_the_cluster_and_in_dry_run() {
    let cluster = Cluster::installed();
    let [shop, staging, preview] = ["shop", "staging", "preview"].map(|prefix| cluster.namespace(prefix));
    let bad = web().image("nginx").with_container(json!({"readinessProbe": null}));
    let flags = "--level Enforce --rule probes=Disabled --warn-ns 'staging-*' --excluded-ns 'pre?iew-*'";
    for failure_policy in ["Ignore", "Fail"] {
        cluster.update(&format!("{flags} --failure-policy {failure_policy}"));
        shop.try_create(&bad).denied("latest-tag").never_says("probes");
        staging.try_create(&bad).warned("latest-tag");
        preview.try_create(&bad).silent();
    }
    for (namespace, verdict) in [(shop, "denied"), (staging, "warned"), (preview, "excluded")] {
        let offline =
            piped(&format!("kubectl safeguards dry-run -f - -o json -n {namespace} {flags}"), bad.to_string());
        assert_eq!(offline.results()[0]["verdict"], verdict);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_exemption_covers_one_daemon_set_and_its_pods_until_it_expires() {
    let cluster = Cluster::installed();
    let logging = cluster.namespace("logging");
    let mounting =
        |name: &str| daemon_set(name).with_pod(json!({"volumes": [{"name": "logs", "hostPath": {"path": "/tmp"}}]}));
    let exempt_until = |expires: String| {
        let exemption = json!({"rules": ["pss-host-path"], "namespace": logging.0, "labels": {"app": "agent"}, "reason": "Reads logs.", "expires": expires});
        cluster.replace_spec(
            json!({"level": "Enforce", "podSecurityStandardsLevel": "Restricted", "exemptions": [exemption]}),
        );
    };
    exempt_until("2999-01-01".into());
    logging.apply(&mounting("agent")).silent();
    logging.await_rollout("daemonset/agent");
    logging.apply(&mounting("neighbour")).denied("pss-host-path");

    exempt_until((jiff::Timestamp::now() + std::time::Duration::from_secs(8)).to_string());
    let copy = mounting("agent").with(json!({"metadata": {"name": "copy"}}));
    logging.try_create(&copy).silent();
    eventually("the exemption's end", || logging.try_create(&copy).code != 0);
    logging.try_create(&copy).denied("pss-host-path");
    safeguards("show").ok().says("pss-host-path in logging").says("expired").says("Renew or remove");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_custom_kind_is_judged_and_mutated_and_keeps_its_unknown_fields() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for (group, version, kind, plural) in
        [("argoproj.io", "v1alpha1", "Rollout", "rollouts"), ("example.com", "v1", "Widget", "widgets")]
    {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]}});
        shop.apply(&crd).ok();
        kubectl(&format!("wait --for condition=Established crd/{plural}.{group}")).ok();
    }
    let kinds =
        json!([{"group": "example.com", "kind": "Widget", "resource": "widgets", "templatePath": "spec.worker"}]);
    cluster.replace_spec(json!({"level": "Enforce", "workloadKinds": kinds}));
    let rollout = web().with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}));
    shop.try_create(&rollout.clone().image("nginx")).denied("latest-tag");
    shop.try_create(&rollout.with_pod(json!({"containers": {}})))
        .denied("unreadable")
        .says("containers must be a list");
    let worker = pod("a").bare().with_container(json!({"fromTheFuture": [1]}));
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"worker": {"spec": worker["spec"]}}});
    shop.apply(&widget).warned("resource-requests");
    let container = &shop.get("widget a")["spec"]["worker"]["spec"]["containers"][0];
    assert_eq!((&container["resources"]["limits"]["cpu"], &container["fromTheFuture"]), (&json!("500m"), &json!([1])));
    assert_eq!(safeguards(&format!("dry-run --live widgets -n {shop} -o json")).ok().results()[0]["kind"], "Widget");
    kubectl("delete crd rollouts.argoproj.io widgets.example.com").ok();
}
