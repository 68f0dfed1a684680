use serde_json::json;

use crate::support::cluster::{Cluster, REGISTRATIONS, ours, traces};
use crate::support::objects::{Spoil, pod};
use crate::support::{Folder, eventually, kubectl, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn rendered_manifests_give_a_working_installation_that_does_not_drift() {
    let cluster = Cluster::empty();
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    let image = safeguards("image --push localhost:5000/gitops").ok().out;
    assert_eq!(image, safeguards("image --push localhost:5000/gitops:again").ok().out);
    let render = format!(
        "render --image {} --level Enforce --system-excluded-ns flux-system --failure-policy Fail",
        image.trim()
    );
    folder.write("crds.yaml", safeguards("render --crds").ok().out);
    folder
        .write("rest.yaml", safeguards(&render).ok().never_says("kind: Secret").never_says("WebhookConfiguration").out);
    assert_eq!(folder.read("rest.yaml"), safeguards(&render).out);
    folder.sh("kubectl apply -f crds.yaml && kubectl wait -f crds.yaml --for condition=Established && kubectl apply -f rest.yaml").ok();
    safeguards("wait --created --timeout 120").ok();
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    ours().await_rollout("deployment/safeguards");
    assert_eq!(folder.sh("kubectl diff -f crds.yaml -f rest.yaml").ok().out, "");
    folder.safeguards("dry-run --config rest.yaml rest.yaml").ok();

    kubectl("delete deploymentsafeguards default").ok();
    eventually("the registrations to go", || kubectl(&format!("get {REGISTRATIONS} -o name")).out.is_empty());
    safeguards("delete --yes").ok();
    assert_eq!(traces(), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_invalid_configuration_leaves_the_last_good_one_in_force() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let patch = |spec: serde_json::Value| {
        kubectl(&format!("patch deploymentsafeguards default --type merge -p '{}'", json!({"spec": spec})))
    };
    let ready = || ours().get("deploymentsafeguards default")["status"]["conditions"][0].clone();
    cluster.replace_spec(json!({"level": "Enforce"}));
    patch(json!({"level": "Strict"})).exits(1).says("Unsupported value");
    patch(json!({"rules": {"latest": "Disabled"}, "excludedNamespaces": [shop.0]})).ok();
    eventually("the status", || ready()["reason"] == "InvalidConfiguration");
    assert!(ready()["message"].as_str().unwrap().contains("Did you mean \"latest-tag\"?"));
    safeguards("show").exits(2).says("there is no rule \"latest\"").says("the last valid one is in force");
    safeguards("wait --updated").exits(2).says("invalid");

    ours().kubectl("rollout restart deployment/safeguards").ok();
    ours().await_rollout("deployment/safeguards");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    safeguards("update --pss-level Baseline").exits(2).says("stored configuration is invalid");
    safeguards("update --level Warn").ok();
    shop.try_create(&pod("a").image("nginx")).warned("latest-tag");
    patch(json!({"rules": null})).ok();
    safeguards("wait --updated --timeout 60").ok();
    shop.try_create(&pod("a").image("nginx")).silent();
    assert_eq!(ready()["status"], "True");
}

#[test]
#[ignore = "needs the test cluster"]
fn tampering_is_healed_and_aks_is_not_fought() {
    let _cluster = Cluster::disposable();
    let name = "validatingwebhookconfiguration kubectl-safeguards";
    let registration = || {
        kubectl(&format!("get {name} -o json --ignore-not-found")).out.parse::<serde_json::Value>().unwrap_or_default()
    };
    let original = registration()["webhooks"].clone();
    kubectl(&format!("delete {name}")).ok();
    eventually("a new registration", || registration()["webhooks"] == original);
    let add = |path: &str, value: serde_json::Value| {
        kubectl(&format!("patch {name} --type json -p '{}'", json!([{"op": "add", "path": path, "value": value}]))).ok()
    };
    add("/webhooks/0/objectSelector", json!({"matchLabels": {"a": "b"}}));
    eventually("the selector's removal", || registration()["webhooks"] == original);

    assert_eq!(registration()["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
    for index in [0, 1] {
        let existing = original[index]["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
        let expressions = [existing, vec![json!({"key": "control-plane", "operator": "DoesNotExist"})]].concat();
        add(&format!("/webhooks/{index}/namespaceSelector/matchExpressions"), expressions.into());
    }
    let version = registration()["metadata"]["resourceVersion"].clone();
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(registration()["metadata"]["resourceVersion"], version);
    assert!(registration().to_string().contains("control-plane"));
}
