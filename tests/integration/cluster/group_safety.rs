//! What a group must never be able to do to a cluster.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, REGISTRATIONS, create, ours, traces};
use crate::support::groups::*;
use crate::support::http::HttpServer;
use crate::support::objects::{Spoil, namespace, pod};
use crate::support::registry::{NODE, Registry};
use crate::support::run::{dry_run, piped};
use crate::support::{eventually, kubectl, safeguards, wasm};

fn denying_all() -> Value {
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});
    group("nothing", "false", json!({"a": labelled("a")})).spec(json!({"rules": [everything]}))
}

#[test]
#[ignore = "needs the test cluster"]
fn an_invalid_group_is_refused_with_its_field_and_reason() {
    let _cluster = Cluster::installed();
    let named = |name: &str| group("a", "true", json!({name: labelled("a")}));
    let saying = |expression: &str| named("a").spec(json!({"expression": expression}));
    let tenant = |group: Value| group.for_tenant("default");
    let module = |reference: &str| alone("a", json!({"module": reference}));
    let granted = labelled("a").with(json!({"contextAwareResources": [{"apiVersion": "v1", "kind": "Service"}]}));
    for (invalid, expected) in [
        (group("a", "true", json!({})), "spec.policies: a group needs at least one member"),
        (named("not-a-name"), "spec.policies.not-a-name: the name must match"),
        (named("1st"), "spec.policies.1st: the name must match"),
        (named("namespace"), "spec.policies.namespace: the name is a reserved word in CEL"),
        (saying("a() &&"), "spec.expression: does not parse"),
        (saying("1 + 2"), "spec.expression: must be boolean"),
        (saying("b()"), "spec.expression: calls \"b\", which is not a member"),
        (named("a").spec(json!({"rules": []})), "spec.rules: a group needs at least one rule"),
        (module("builtin://probs"), "spec.policies.it.module: there is no rule \"probs\". Did you mean \"probes\"?"),
        (module("http://modules.example/a.wasm"), "spec.policies.it.module: must start with"),
        (alone("a", native("trusted-repos", json!({"images": {"allow": ["a"], "reject": ["b"]}}))), "spec.policies.it.settings.images: give allow or reject"),
        (alone("a", native("safe-labels", json!({"constrained_labels": {"a": "("}}))), "spec.policies.it.settings.constrained_labels.a: is not a regular"),
        (alone("a", signed(json!({"pubKeys": ["a key"]}))), "spec.policies.it.settings.signatures[0].pubKeys[0]: is not a public key"),
        (alone("a", signed(json!({"keyless": []}))), "spec.policies.it.settings.signatures[0]: needs pubKeys"),
        (tenant(named("a").on("*", "pods")), "spec.rules[0]: a namespaced group cannot use a wildcard"),
        (tenant(named("a").on("", "*")), "spec.rules[0]: a namespaced group cannot use a wildcard"),
        (tenant(named("a").on("wgpolicyk8s.io", "policyreports")), "spec.rules[0]: a namespaced group cannot target"),
        (tenant(named("a").on("policies.kubewarden.io", "admissionpolicygroups")), "spec.rules[0]: a namespaced group cannot target"),
        (tenant(named("a").spec(json!({"namespaceSelector": {}}))), "spec.namespaceSelector: a namespaced group cannot"),
        (tenant(named("a").spec(json!({"matchConditions": [{"name": "a", "expression": "authorizer.path('/').check('get').allowed()"}]}))), "spec.matchConditions[0]: a namespaced"),
        (tenant(alone("a", granted)), "spec.policies.it.contextAwareResources: a namespaced group cannot read"),
        (tenant(module("file:///etc/hostname")), "spec.policies.it.module: a namespaced group cannot load file://"),
        (tenant(module("https://modules.example/a.wasm")), "spec.policies.it.module: a namespaced group cannot load file:// or https://"),
        (tenant(module("ghcr.io/kubewarden-not/a:v1")), "spec.policies.it.module: a namespaced group cannot load a module outside"),
    ] {
        apply(&invalid).exits(1).says("is invalid").says(expected);
        dry_run(invalid.to_string(), "").exits(2).says(expected);
    }
    apply(&named("a").spec(json!({"message": null}))).exits(1).says("spec.message: Required value");
    kubectl("get capg,apg -A").ok().says("No resources found");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_tenant_reaches_only_its_own_namespace_and_the_listed_hosts() {
    let cluster = Cluster::installed();
    let registry = Registry::start(NODE);
    let unlisted = HttpServer::start(NODE, |_| Some(("404 Not Found".into(), Vec::new())));
    let module = registry.push_module("approved/wapc", &wasm::built("wapc"));
    let spec = json!({"level": "Warn", "registries": [registry.entry()], "allowedModules": [format!("{}/approved/", registry.host)]});
    cluster.replace_spec(spec.clone());
    let (own, other) = (cluster.namespace("own"), cluster.namespace("other"));
    own.kubectl("create rolebinding tenant --clusterrole edit --user tenant").ok();
    let write = |group: &Value| piped("kubectl --as tenant apply -f -", group.to_string());
    let put = |group: Value| {
        let group = group.for_tenant(&own);
        write(&group).ok();
        await_reason(&group, "Active");
        group
    };
    let rule = |resources: Value| json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": resources, "operations": ["*"], "scope": "*"});
    let greedy =
        put(denying_all().spec(json!({"rules": [rule(json!(["pods", "namespaces", "nodes", "persistentvolumes"]))]})));
    write(&greedy.clone().for_tenant(&other)).exits(1).says("Forbidden");
    write(&denying_all()).exits(1).says("Forbidden");
    own.try_create(&pod("web")).exits(1).says(&format!("\"namespaced-{own}.nothing.kubewarden.admission\" denied"));
    other.try_create(&pod("web")).ok();
    kubectl(&format!("label --dry-run=server namespace/{own} namespace/{other} node/node-1 node.kubernetes.io/a=b"))
        .ok();

    let doing = |action: &str| alone("nothing", json!({"module": module, "settings": {"action": action}}));
    let elsewhere = pod("web").image(&format!("{}/app:1", unlisted.address));
    put(doing("services"));
    own.try_create(&pod("web")).exits(1).says("it may not read v1 Service");
    put(doing("digest"));
    own.try_create(&pod("web").image(&registry.push_image("app"))).exits(1).says("(it: sha256:");
    own.try_create(&elsewhere).exits(1).says(&format!("a namespaced group cannot contact {}", unlisted.address));
    put(alone("nothing", signed(json!({"pubKeys": [registry.key("alice")]})))
        .spec(json!({"policies": {"it": {"settings": {"action": null}}}})));
    own.try_create(&elsewhere).exits(1).says("a namespaced group cannot contact");
    assert_eq!(unlisted.requests().len(), 0);

    // What the administrator stops allowing stops running.
    let running = put(doing("digest"));
    cluster.replace_spec(spec.with(json!({"allowedModules": []})));
    assert!(await_reason(&running, "Invalid").contains("allowedModules"));
    assert_eq!(entry_names(), "");

    let long = json!([{"name": "a", "expression": format!("object.metadata.name != '{}'", "a".repeat(7000))}]);
    let large = alone("large", labelled("a")).spec(json!({"matchConditions": long})).for_tenant(&own);
    write(&large).ok();
    assert!(await_reason(&large, "Refused").contains("7 KiB"));
    let many = (0..18).map(|index| alone(&format!("g{index}"), labelled("a")).for_tenant(&own));
    write(&crate::support::objects::list(many)).ok();
    await_reason(&alone("g17", json!({})).for_tenant(&own), "Active");
    write(&alone("more", labelled("a")).for_tenant(&own)).exits(1).says("20 groups at most");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_group_that_denies_everything_leaves_every_way_out() {
    let cluster = Cluster::disposable();
    let (shop, platform) = (cluster.namespace("shop"), cluster.namespace("platform"));
    cluster.update("--system-excluded-ns 'platform-*'");
    activate(&[&denying_all()]);
    shop.kubectl("create configmap a").exits(1).says("nothing says no");
    piped("kubectl create -f -", namespace("denied", "").to_string()).exits(1).says("nothing says no");
    for namespace in ["kube-system", "safeguards-system", &platform.0] {
        kubectl(&format!("-n {namespace} create configmap a --dry-run=server")).ok();
    }
    kubectl("auth can-i list pods && kubectl auth whoami").ok();
    kubectl("annotate --dry-run=server crd deploymentsafeguards.kubectl-safeguards.dev admissionpolicygroups.policies.kubewarden.io a=b").ok();
    kubectl("annotate --dry-run=server node node-1 a=b").exits(1);
    kubectl("annotate --dry-run=server node node-1 a=b --as system:node:node-1 --as-group system:nodes").ok();
    ours().kubectl("rollout restart deployment safeguards").ok();
    ours().await_rollout("deployment/safeguards");
    shop.kubectl("create configmap a").exits(1).says("nothing says no");
    kubectl("delete capg nothing").ok();
    eventually("the cluster to open", || shop.kubectl("create configmap a").code == 0);

    activate(&[&denying_all()]);
    ours().kubectl("scale deployment safeguards --replicas 0").ok();
    eventually("a dead webhook", || shop.kubectl("create configmap b").err.contains("failed calling webhook"));
    safeguards("update --suspend").ok();
    shop.kubectl("create configmap b").ok();
    safeguards("update --replicas 2").ok();
    safeguards("update --resume").ok();
    eventually("the group to be back", || shop.kubectl("create configmap c --dry-run=server").code == 1);

    safeguards("delete --yes").ok().says("kept 1 policy group");
    assert_eq!((kubectl(&format!("get {REGISTRATIONS} -o name")).ok().out, traces()), Default::default());
    assert_eq!(kubectl("get capg nothing -o jsonpath={.status.policyStatus}").ok().out, "pending");
    shop.kubectl("create configmap c").ok();
    safeguards("wait --deleted --timeout 5").ok();
    create("--level Warn");
    await_reason(&denying_all(), "Active");
    safeguards("delete --yes --purge").ok();
    kubectl("get crd -o name").ok().never_says("kubewarden");
}

#[test]
#[ignore = "needs the test cluster"]
fn kubewardens_own_definitions_are_left_to_it() {
    let cluster = Cluster::empty();
    kubectl("create -f manifests/groups.yaml && kubectl delete clusterrole kubectl-safeguards-edit").ok();
    let versions = || {
        kubectl("get crd -o jsonpath='{.items[?(@.spec.group==\"policies.kubewarden.io\")].metadata.resourceVersion}'")
            .ok()
            .out
    };
    kubectl("wait crd --all --for condition=Established").ok();
    let (before, shop) = (versions(), cluster.namespace("shop"));
    create("--level Warn");
    apply(&denying_all()).ok();
    apply(&group("theirs", "not ours to check", json!({"a": labelled("a")}))).ok();
    safeguards("show").ok().says("Kubewarden owns their CRDs");
    dry_run(pod("web").to_string(), "--from-cluster").ok().says("left to it");
    shop.try_create(&pod("web")).ok();
    kubectl("get clusterrole kubectl-safeguards-edit").exits(1);
    safeguards("delete --yes --purge").ok();
    assert_eq!((versions(), kubectl("get capg nothing -o jsonpath={.status}").ok().out), (before, String::new()));
    kubectl("delete --ignore-not-found -f manifests/groups.yaml").ok();
    safeguards("render --crds --without-groups").ok().never_says("kubewarden.io\n");
}
