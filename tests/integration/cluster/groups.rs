//! Policy groups at work in the cluster, and `dry-run` beside them.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Namespace, ours};
use crate::support::groups::*;
use crate::support::objects::{Spoil, deployment, list, pod, service};
use crate::support::registry::{FORMATS, NODE, Registry};
use crate::support::run::{dry_run, piped};
use crate::support::{Folder, eventually, kubectl, safeguards, wasm};

fn apply_text(yaml: &str, name: &str) {
    piped("kubectl apply -f -", yaml).ok();
    kubectl(&format!("wait capg/{name} --for condition=PolicyActive --timeout 60s")).ok();
}

/// The causes with which the cluster refuses each object in turn, which `dry-run` must predict. Null for an admission.
#[track_caller]
fn causes_in_both(namespace: &Namespace, objects: &[Value], offline_flags: &str) -> Vec<Value> {
    let predictions = [offline_flags, "--from-cluster"]
        .map(|flags| dry_run(list(objects.to_vec()).to_string(), &format!("-n {namespace} -o json {flags}")));
    let real = |(index, object): (usize, &Value)| {
        let run =
            namespace.send(if object["kind"] == "Pod" { "-v4 create --dry-run=server" } else { "-v4 create" }, object);
        let causes = if run.code == 0 { Value::Null } else { causes_shown(&run) };
        for prediction in &predictions {
            let result = &prediction.results()[index];
            assert_eq!(
                group_finding(result).map_or(&Value::Null, |finding| &finding["causes"]),
                &causes,
                "{prediction}"
            );
            assert_eq!(result["verdict"] == "denied", run.code != 0);
            let message = group_finding(result).map_or("", |finding| finding["message"].as_str().unwrap());
            assert!(run.err.contains(message), "{message}\n{run}");
        }
        causes
    };
    objects.iter().enumerate().map(real).collect()
}

fn fields(causes: &Value) -> Vec<&str> {
    causes.as_array().into_iter().flatten().map(|cause| cause["field"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn kubewardens_first_example_wants_a_tag_or_two_signatures() {
    let example = kubewarden_example("demo", "00010 1233344 1 2334456788882334456788882334 56 11");
    let cluster = Cluster::installed();
    let registry = Registry::start(NODE);
    let mut keys = ["alice", "bob"].map(|name| registry.key(name)).into_iter();
    let with_our_key = |part: &str| match part.split_once("-----END PUBLIC KEY-----") {
        Some((_, rest)) => keys.next().unwrap().trim().replace('\n', &format!("\n{}", " ".repeat(16))) + rest,
        None => part.into(),
    };
    let example: String = example.split("-----BEGIN PUBLIC KEY-----").map(with_our_key).collect();
    cluster.replace_spec(json!({"level": "Warn", "registries": [registry.entry()]}));
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    let config = folder.write("config.yaml", kubectl("get deploymentsafeguards default -o yaml").ok().out);
    let offline = format!("--policies {} --config {config}", folder.write("demo.yaml", &example));
    apply_text(&example, "demo");
    safeguards("show").ok().says("Running natively, with no download: reject_latest, signed_by_alice, signed_by_bob");

    assert_eq!(
        causes_in_both(&shop, &[pod("tagged").image(&format!("{}/app:1.0", registry.host))], &offline),
        [Value::Null]
    );
    assert_eq!(registry.requests(""), 0);
    for (format, flags) in FORMATS {
        let [both, alice, copied] =
            ["both", "alice", "copied"].map(|name| registry.push_image(&format!("{format}/{name}")));
        [(&both, "alice"), (&both, "bob"), (&alice, "alice")]
            .iter()
            .for_each(|(image, key)| registry.sign(image, key, flags));
        registry.copy_signatures(&both, &copied);
        let causes = causes_in_both(&shop, &[&both, &alice, &copied].map(|image| pod("web").image(image)), &offline);
        assert_eq!(causes[0], Value::Null);
        assert_eq!(fields(&causes[1]), ["spec.policies.reject_latest", "spec.policies.signed_by_bob"]);
        assert_eq!(fields(&causes[2]), ["spec.policies.reject_latest", "spec.policies.signed_by_alice"]);
        assert_eq!(causes[1][0]["message"], "not allowed, reported errors: tags not allowed: latest");
        let denial = r#"admission webhook "clusterwide-demo.kubewarden.admission" denied the request: the image is using the latest tag"#;
        shop.try_create(&pod("web").image(&alice))
            .exits(1)
            .says(denial)
            .says("signed_by_bob: Resource web is not accepted");

        // The Deployment is stored, and only its ReplicaSet learns of the refusal.
        let stalled = deployment(format).replicas(1).image(&alice);
        let predicted = dry_run(stalled.to_string(), &format!("-o json {offline}")).exits(1).results().remove(0);
        assert_eq!(fields(&group_finding(&predicted).unwrap()["causes"]), fields(&causes[1]));
        shop.apply(&stalled).ok();
        eventually("the stalled rollout", || {
            shop.get(&format!("deployment {format}"))["status"].to_string().contains("signed_by_bob")
        });
        safeguards(&format!("dry-run --live deployment/{format} -n {shop}")).exits(1).says("denied[group/demo]");
        registry.sign(&alice, "bob", flags);
        eventually("the new signature to count", || shop.try_create(&pod("web").image(&alice)).code == 0);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn kubewardens_second_example_wants_a_unique_selector_or_an_owner() {
    let example = kubewarden_example("demo-ctx-aware", "00010 1243434344 1 23345342334545 11");
    let cluster = Cluster::installed();
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    apply_text(&example, "demo-ctx-aware");
    let owned =
        |name: &str, owner: &str| service(name, "web").with(json!({"metadata": {"annotations": {"owner": owner}}}));
    let services =
        [service("a", "web"), service("b", "web"), owned("c", "bar-team"), owned("d", "foo-team"), service("e", "api")];
    let causes =
        causes_in_both(&shop, &services, &format!("--level Warn --policies {}", folder.write("demo.yaml", &example)));
    assert_eq!(causes.iter().map(Value::is_null).collect::<Vec<bool>>(), [true, false, false, true, true]);
    assert_eq!(
        causes[1],
        json!([
            {"field": "spec.policies.unique_service_selector", "message": r#"service is using selector(s) already defined by these services: ["a"]"#},
            {"field": "spec.policies.owned_by_foo_team", "message": "The following mandatory annotations are missing: owner"},
        ])
    );
    shop.kubectl("label service e edited=yes").ok();
    dry_run(service("f", "api").to_string(), &format!("-n {shop} --from-cluster")).exits(1).says(r#"["e"]"#);

    activate(&[&alone("ungranted", native("unique-service-selector-policy", json!({}))).on("", "services")]);
    shop.apply(&service("g", "other"))
        .exits(1)
        .says("it may not read v1 Service, which is not in its contextAwareResources");
}

#[test]
#[ignore = "needs the test cluster"]
fn real_modules_of_each_mode_are_pulled_once_and_run() {
    let cluster = Cluster::with_more_cpu();
    let registry = Registry::start(NODE);
    let built = [
        ("opa", wasm::rego("opa")),
        ("gatekeeper", wasm::rego("gatekeeper")),
        ("wapc", wasm::built("wapc")),
        ("wasi", wasm::built("wasi")),
    ];
    let mut members = json!({});
    for (mode, wasm) in built {
        registry.push_module(mode, &wasm);
        let settings = json!({"forbidden": mode, "labels": ["app"], "action": "forbid-name", "argument": mode});
        members[mode] = json!({"module": format!("registry://modules.example/{mode}:v1"), "settings": settings});
    }
    // A mirror, behind a password and a private authority.
    let private = registry.behind_password(NODE);
    ours().kubectl(&format!("create secret docker-registry modules --docker-server {} --docker-username alice --docker-password hunter2", private.host)).ok();
    let entry = json!({"host": "modules.example", "mirror": private.host, "ca": private.folder.read("ca.crt"), "secret": "modules"});
    cluster.replace_spec(json!({"level": "Warn", "registries": [entry]}));
    let (shop, every) =
        (cluster.namespace("shop"), group("every", "opa() && gatekeeper() && wapc() && wasi()", members.clone()));
    activate(&[&every]);
    activate(&[&group("again", "opa() || gatekeeper() || wapc() || wasi()", members.clone())]);
    assert!(await_reason(&every, "Active").contains("Running as WebAssembly: gatekeeper, opa, wapc, wasi"));
    let unlabelled = pod("gatekeeper").with(json!({"metadata": {"labels": null}}));
    for _ in 0..4 {
        shop.try_create(&pod("fine")).ok();
        shop.try_create(&unlabelled).exits(1).says(r#"(gatekeeper: missing labels: {"app"})"#);
        for mode in ["opa", "wapc", "wasi"] {
            shop.try_create(&pod(mode)).exits(1).says(&format!("every says no ({mode}: the name {mode} is taken)"));
        }
    }
    eventually("both replicas' downloads", || private.requests("/blobs/") >= 8);
    assert_eq!(private.requests("/blobs/"), 8, "one for each module and replica");
    dry_run(pod("wasi").to_string(), &format!("-n {shop} --from-cluster")).exits(1).says("the name wasi is taken");

    let reading = |action: &str, kind: &str| {
        let settings = json!({"action": action, "argument": "known"});
        alone(
            "reader",
            members["wapc"]
                .clone()
                .with(json!({"settings": settings, "contextAwareResources": [{"apiVersion": "v1", "kind": kind}]})),
        )
    };
    shop.apply(&service("web", "web")).ok();
    shop.kubectl("create configmap known --from-literal a=b").ok();
    activate(&[&reading("services", "Service")]);
    shop.try_create(&pod("fine")).exits(1).says(r#"(it: ["web"])"#);
    activate(&[&reading("services", "Namespace")]);
    shop.try_create(&pod("fine")).exits(1).says("it may not read v1 Service").never_says(r#"["web"]"#);
    apply(&reading("config-map", "ConfigMap")).ok();
    assert!(await_reason(&reading("", ""), "MissingGrant").contains("the webhook may not list v1 ConfigMap"));
    shop.try_create(&pod("fine")).exits(1).says("it may not read v1 Service");
    kubectl("apply -f docs/examples/groups/grant.yaml").ok();
    await_reason(&reading("", ""), "Active");
    shop.try_create(&pod("fine")).exits(1).says(r#"(it: {"a": "b"})"#);
    kubectl("delete -f docs/examples/groups/grant.yaml").ok();
    ours().kubectl("delete secret modules").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn the_registration_and_the_status_follow_the_groups() {
    let cluster = Cluster::installed();
    let (shop, excluded) = (cluster.namespace("shop"), cluster.namespace("excluded"));
    cluster.update(&format!("--excluded-ns {excluded}"));
    let watching = alone("team", labelled("team")).spec(json!({"mode": "monitor"}));
    let bad_condition = alone("bad", labelled("team"))
        .spec(json!({"matchConditions": [{"name": "a", "expression": "nothing.at.all"}]}));
    let absent = json!({"module": "file:///absent.wasm"});
    apply(&list([bad_condition.clone(), alone("absent", absent.clone())])).ok();
    activate(&[&watching]);
    assert!(await_reason(&bad_condition, "Refused").contains("matchConditions[0].expression"));
    assert!(await_reason(&alone("absent", json!({})), "ModuleNotLoaded").ends_with("The group is not in force"));
    assert_eq!(entry_names(), "clusterwide-team.kubewarden.admission");
    kubectl("wait capg/team --for condition=Registered && kubectl wait capg/absent --for condition=Registered=False")
        .ok();
    shop.try_create(&pod("web")).silent();
    piped("kubectl-safeguards dry-run - --from-cluster", pod("web").to_string())
        .ok()
        .says("bad is left out")
        .says("absent is left out");
    eventually("the log line", || {
        ours().kubectl("logs --selector app.kubernetes.io/name --tail 50").out.contains("would be denied")
    });
    let shown = safeguards("show -o json").ok().json();
    let states: Vec<String> = shown["policyGroups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["name"], it["mode"], it["status"]).replace('"', ""))
        .collect();
    assert_eq!(states, ["absent protect pending", "bad protect pending", "team monitor active"]);

    let protecting = watching.clone().spec(json!({"mode": "protect", "objectSelector": {"matchLabels": {}, "matchExpressions": [{"key": "app", "operator": "Exists", "values": []}]}}));
    activate(&[&protecting]);
    assert_eq!(kubectl("get capg team -o jsonpath={.status.policyStatus},{.status.mode}").ok().out, "active,protect");
    excluded.try_create(&pod("web")).exits(1).says("team says no");
    apply(&watching).exits(1).says("spec.mode").says("protect cannot be changed to monitor");
    let version = || {
        kubectl("get validatingwebhookconfiguration kubectl-safeguards-groups -o jsonpath={.metadata.resourceVersion}")
            .ok()
            .out
    };
    let settled = version();
    apply(&protecting.clone().spec(json!({"policies": {"it": absent}}))).ok();
    assert!(await_reason(&protecting, "ModuleNotLoaded").ends_with("the version before this edit stays in force"));
    shop.try_create(&pod("web")).exits(1).says("team says no");
    shop.try_create(&pod("web").with(json!({"metadata": {"labels": {"team": "a"}}}))).ok();
    assert_eq!(version(), settled);

    activate(&[&protecting]);
    kubectl("delete validatingwebhookconfiguration kubectl-safeguards-groups").ok();
    eventually("the registration to heal", || shop.try_create(&pod("web")).code == 1);
    safeguards("update --suspend").ok();
    assert_eq!(entry_names(), "");
    await_reason(&protecting, "Suspended");
    safeguards("update --resume").ok();
    await_reason(&protecting, "Active");
    kubectl("delete capg team").ok();
    eventually("the entry to go", || entry_names().is_empty());
    shop.try_create(&pod("web")).ok();

    apply_text(&std::fs::read_to_string("docs/examples/groups/trusted.yaml").unwrap(), "pinned-or-owned");
    shop.try_create(&pod("web").image("nginx")).exits(1).says("Pin the image");
}
