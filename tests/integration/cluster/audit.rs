//! `audit`

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::parity::{PLAIN, built_in_objects};
use crate::support::api::Api;
use crate::support::cluster::{Cluster, create};
use crate::support::groups::{GroupSpoil, activate, alone, labelled};
use crate::support::http::HttpServer;
use crate::support::objects::{IDLE, Spoil, deployment, list, pod, service};
use crate::support::run::{piped, rules_of};
use crate::support::terminal::Terminal;
use crate::support::{Folder, data, eventually, kubectl, safeguards, sh};

const FORMATS: [&str; 9] = ["text", "table", "json", "yaml", "sarif", "junit", "github", "csv", "html"];

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Five rules and a group, worked out again from the objects alone.
fn broken_rules(object: &Value) -> Vec<&'static str> {
    let template = if object["kind"] == "Pod" { object } else { &object["spec"]["template"] };
    let spec = &template["spec"];
    let all = || items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let is_untagged = |container: &Value| {
        let image = container["image"].as_str().unwrap().rsplit('/').next().unwrap();
        !image.contains('@') && (!image.contains(':') || image.ends_with(":latest"))
    };
    let lacks_probe = |container: &Value| container["livenessProbe"].is_null() || container["readinessProbe"].is_null();
    [
        ("latest-tag", all().any(is_untagged)),
        ("probes", object["kind"] != "Job" && items(&spec["containers"]).any(lacks_probe)),
        (
            "resource-requests",
            all().any(|it| {
                ["cpu", "memory"]
                    .iter()
                    .any(|name| ["requests", "limits"].iter().all(|side| it["resources"][side][name].is_null()))
            }),
        ),
        ("pss-host-path", items(&spec["volumes"]).any(|volume| !volume["hostPath"].is_null())),
        ("pss-host-namespaces", ["hostNetwork", "hostPID", "hostIPC"].iter().any(|field| spec[field] == true)),
        ("group/has-app", !spec.is_null() && template["metadata"]["labels"]["app"].is_null()),
    ]
    .into_iter()
    .filter_map(|(rule, is_broken)| is_broken.then_some(rule))
    .collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn the_counts_agree_with_a_tally_of_what_kubectl_gets() {
    let root = data("manifests");
    let cluster = Cluster::empty();
    create("--level Warn");
    let at_rest = |object: Value| match object["kind"].as_str().unwrap() {
        "Deployment" | "StatefulSet" => Some(object.replicas(0)),
        "DaemonSet" => Some(object.with_pod(json!({"nodeSelector": {"no": "node"}}))),
        "Job" => Some(object.with(json!({"spec": {"suspend": true}}))),
        "Service" | "ConfigMap" => Some(object),
        _ => None,
    };
    for files in PLAIN {
        cluster
            .namespace("app")
            .send("create", &list(built_in_objects(&root, files).into_iter().filter_map(at_rest)))
            .ok();
    }
    cluster.namespace("old").apply(&deployment("untagged").image("nginx")).ok();
    let shop = cluster.namespace("shop");
    shop.apply(&list([deployment("web").replicas(2).with_container(json!({"livenessProbe": null})), pod("alone")]))
        .ok();
    shop.await_rollout("deployment/web");
    shop.kubectl("rollout restart deployment/web").ok();
    shop.await_rollout("deployment/web");
    let unaudited = alone("unaudited", labelled("absent")).spec(json!({"backgroundAudit": false}));
    activate(&[
        &alone("has-app", labelled("app")),
        &unaudited,
        &alone("wildcard", labelled("absent")).on("*", "*").for_app("none"),
    ]);

    let stored = kubectl("get deploy,sts,ds,rs,job,cronjob,pods,svc,nodes,sc -A -o json").ok().objects();
    let is_counted = |object: &&Value| {
        !["Service", "Node", "StorageClass"].iter().any(|kind| object["kind"] == *kind)
            && object["metadata"]["ownerReferences"].is_null()
            && object["metadata"]["namespace"] != "safeguards-system"
    };
    let (mut by_rule, mut by_namespace): (BTreeMap<&str, usize>, BTreeMap<&str, [usize; 2]>) = Default::default();
    for object in stored.iter().filter(is_counted) {
        let (broken, counts) = (
            broken_rules(object),
            by_namespace.entry(object["metadata"]["namespace"].as_str().unwrap_or("")).or_default(),
        );
        *counts = [counts[0] + 1, counts[1] + usize::from(broken.is_empty())];
        broken.into_iter().for_each(|rule| *by_rule.entry(rule).or_default() += 1);
    }
    assert!(by_rule.len() == 6 && by_namespace.values().map(|it| it[0]).sum::<usize>() > 30, "{by_rule:?}");
    let only = Vec::from_iter(by_rule.keys().copied()).join(",");
    let audited = safeguards(&format!("audit --pss-level Baseline --rule {only} -o json")).exits(1).json();
    let count = |value: &Value| value.as_u64().unwrap() as usize;
    let rules = items(&audited["compliance"]["rules"]).map(|it| (it["rule"].as_str().unwrap(), count(&it["failing"])));
    assert_eq!(BTreeMap::from_iter(rules), by_rule);
    let namespaces = items(&audited["compliance"]["namespaces"])
        .map(|it| (it["namespace"].as_str().unwrap(), [count(&it["judged"]), count(&it["compliant"])]));
    assert_eq!(BTreeMap::from_iter(namespaces), by_namespace);
    assert!(items(&audited["results"]).all(|result| result["patch"] == json!([])));

    safeguards("audit -o json").exits(1).says("group/has-app").never_says("unaudited").never_says("group/wildcard");
    safeguards(&format!("dry-run --live -n {shop}")).exits(1).says("group/unaudited");
    safeguards("audit --rule group/unaudited").exits(2).says("there is no group/unaudited with backgroundAudit");
    safeguards("audit --rule pss-privileged").exits(2).says("does not check pss-privileged");
    safeguards("audit -n absent").exits(2).says("there is no Namespace absent");
    let in_shop = |flags: &str| safeguards(&format!("audit -n {shop} {flags}"));
    in_shop("")
        .ok()
        .says("50% compliant: 1 of 2 objects (test: Warn, Pod Security Privileged)")
        .says("1. probes: 1 object, of which 1 would then comply");
    for (flags, exit) in [
        ("--strict", 1),
        ("--level Enforce", 1),
        ("--fail-under 50.1", 1),
        ("--level Enforce --fail-under 50%", 0),
        ("--rule probes=Disabled --strict", 0),
    ] {
        in_shop(flags).exits(exit);
    }
    assert_eq!(in_shop("-l app=web -o json").results().len(), 1);
    in_shop("-l app=typo --fail-under 90").exits(2).says("nothing was judged");
    safeguards("audit --rule group/wildcard").exits(2).says("without wildcards");
    shop.apply(&service("web", "web")).ok();
    in_shop("--rule probes").says("1 of 2 objects");
    in_shop("--rule probes").says(&format!("Deployment {shop}/web in test"));
    Terminal::run("kubectl safeguards audit").expect("Fix first").expect("compliant: ");
}

#[test]
#[ignore = "needs the test cluster"]
fn no_owner_selector_or_broken_api_hides_a_pod() {
    let cluster = Cluster::installed();
    cluster.update("--level Warn --pss-level Baseline");
    let shop = cluster.namespace("shop");
    let version = |name: &str| json!([{"name": name, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]);
    let definition = |kind: &str, name: &str| {
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}s.farm.example", kind.to_lowercase())},
        "spec": {"group": "farm.example", "scope": "Namespaced", "names": {"kind": kind, "plural": kind.to_lowercase() + "s"}, "versions": version(name)}})
    };
    // The group prefers v1, which has no Barn.
    let definitions = list([definition("Barn", "v1alpha1"), definition("Cow", "v1")]).to_string();
    piped("kubectl apply -f - && kubectl wait crd --all --for condition=Established", &definitions).ok();
    let owned_by = |owner: Value| {
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true});
        json!({"metadata": {"ownerReferences": [reference]}})
    };
    let owned = |name: &str, owner: Value| {
        shop.apply(&pod(name).image("nginx").with(owned_by(owner))).ok();
        shop.get(&format!("pod {name}"))
    };
    shop.apply(&json!({"apiVersion": "farm.example/v1alpha1", "kind": "Barn", "metadata": {"name": "barn"}})).ok();
    owned("executor", owned("driver", shop.get("barn barn")));
    shop.apply(&deployment("web").replicas(1).with(json!({"metadata": {"labels": {"team": "x"}}}))).ok();
    shop.await_rollout("deployment/web");
    shop.kubectl(&format!("debug --profile sysadmin --image {IDLE} $(kubectl get pod -n {shop} -l app=web -o name)"))
        .ok();
    let on_barns = json!({"rules": [{"apiGroups": ["farm.example"], "apiVersions": ["*"], "resources": ["barns"], "operations": ["CREATE"]}]});
    activate(&[&alone("barns", labelled("team")).spec(on_barns)]);
    let found = |flags: &str, code: i32| -> Value {
        let results = safeguards(&format!("audit -n {shop} {flags} -o json")).exits(code).results();
        results.iter().map(|result| json!([result["name"], rules_of(result)])).collect()
    };
    let (barn, web) = (json!(["barn", ["group/barns"]]), json!(["web", ["pss-privileged"]]));
    let all = json!([barn, web, ["driver", ["latest-tag"]], ["executor", ["latest-tag"]]]);
    assert_eq!(found("", 1), all);
    assert_eq!(found("-l team=x", 0), json!([web]));

    // A custom workload's Pod repeats nothing, wherever its template is.
    let kind = json!({"group": "farm.example", "kind": "Cow", "resource": "cows", "templatePath": "spec.calf"});
    cluster.replace_spec(json!({"level": "Warn", "podSecurityStandardsLevel": "Restricted", "workloadKinds": [kind]}));
    let (field, calf) = (cluster.namespace("field"), pod("calf").with_pod(json!({"hostIPC": true})));
    let cow = json!({"apiVersion": "farm.example/v1", "kind": "Cow", "metadata": {"name": "cow"}, "spec": {"calf": {"spec": calf["spec"]}}});
    field.apply(&cow).ok();
    field.apply(&calf.with(owned_by(field.get("cow cow")))).ok();
    let results = safeguards(&format!("audit -n {field} --rule pss-host-namespaces -o json")).ok().results();
    assert_eq!(results.iter().map(rules_of).collect::<Vec<_>>(), [["pss-host-namespaces"]]);

    let unavailable = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example"},
        "spec": {"group": "down.example", "version": "v1", "service": {"namespace": shop.0, "name": "absent"}, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1}});
    activate(&[&alone("down", labelled("team")).on("down.example", "things")]);
    piped("kubectl apply -f -", unavailable.to_string()).ok();
    let partial = safeguards(&format!("audit -n {shop} --request-timeout 2s -o json"));
    piped("kubectl delete apiservice v1.down.example && kubectl delete -f -", definitions).ok();
    assert_eq!(partial.exits(2).says("cannot discover down.example").results().len(), 4);
}

#[test]
#[ignore = "needs the test cluster"]
fn what_only_a_pod_shows_is_under_its_workload_and_exemptions_are_listed() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let soon = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72)).strftime("%F").to_string();
    let exemption = |rule: &str, expires: &str| json!({"rules": [rule], "namespace": shop.0, "reason": format!("{rule} can wait"), "expires": expires});
    let exemptions =
        [exemption("probes", &soon), exemption("latest-tag", "2020-01-01"), exemption("anti-affinity", "2999-01-01")];
    cluster.replace_spec(json!({"level": "Warn", "podSecurityStandardsLevel": "Baseline", "exemptions": exemptions}));
    // The ReplicaSet adopts a Pod that is like its own, but for a sidecar.
    let mut injected = pod("injected").with(json!({"metadata": {"labels": {"app": "web"}}}));
    let sidecar = json!({"name": "sidecar", "image": IDLE, "securityContext": {"privileged": true}, "env": [{"name": "A", "value": "hunter2"}]});
    injected["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    shop.apply(&list([
        injected,
        deployment("web")
            .replicas(1)
            .with(json!({"kind": "ReplicaSet"}))
            .with_container(json!({"livenessProbe": null})),
    ]))
    .ok();
    eventually("the adoption", || !shop.get("pod injected")["metadata"]["ownerReferences"].is_null());
    shop.kubectl("create configmap settings").ok();
    activate(&[&alone("owned", labelled("team")).on("", "configmaps").spec(json!({"mode": "monitor"}))]);

    let run = safeguards(&format!("audit -n {shop} -o json")).ok();
    let found: Vec<(String, Vec<String>)> =
        run.results().iter().map(|it| (it["name"].as_str().unwrap().into(), rules_of(it))).collect();
    assert_eq!(
        json!(found),
        json!([
            ["kube-root-ca.crt", ["group/owned"]],
            ["settings", ["group/owned"]],
            ["web", ["probes", "pss-privileged"]]
        ])
    );
    assert!(run.results()[2]["findings"][1]["message"].as_str().unwrap().ends_with("(in Pod injected)"));
    let text =
        safeguards(&format!("audit -n {shop}")).says(&format!("ReplicaSet {shop}/web   probes")).says("MONITORED");
    text.says(&soon).says("2020-01-01 (expired)").never_says("anti-affinity can wait");
    safeguards(&format!("audit -n {shop} -o html")).says("probes can wait").says("ended 2020-01-01");
    FORMATS.iter().for_each(|format| {
        _ = safeguards(&format!("audit -n {shop} -v -o {format}")).ok().says("injected").never_says("hunter2")
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn a_partial_audit_says_so_in_every_format() {
    let cluster = Cluster::empty();
    let (shop, folder) = (cluster.namespace("shop"), Folder::new());
    cluster.namespace_named("calico-system").apply(&deployment("platform").image("nginx")).ok();
    shop.apply(&list([deployment("good"), deployment("bad").image("nginx")])).ok();
    piped(
        "kubectl apply -f -",
        kubectl("create clusterrolebinding viewer --clusterrole view --user viewer --dry-run=client -o json").out,
    )
    .ok();
    let namespaced =
        |results: Vec<Value>| -> Vec<Value> { results.into_iter().filter(|it| !it["namespace"].is_null()).collect() };
    let whole = safeguards("audit -o json").exits(1).says("not installed");
    assert_eq!(whole.json()["summary"]["excluded"], 1);
    assert_eq!(namespaced(safeguards("audit --as viewer -o json").results()), namespaced(whole.results()));
    safeguards(&format!("audit --as viewer -n {shop}")).exits(1);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let contexts = format!(
        "kubectl config view --raw > config; export KUBECONFIG=$PWD/config; kubectl config set-cluster dead --server https://{}; \
         kubectl config set-context dead --cluster dead --user admin; kubectl config set-context twin --cluster test --user admin",
        silent.local_addr().unwrap()
    );
    folder.sh(&contexts).ok();
    let audit = |flags: &str| folder.safeguards(&format!("audit --kubeconfig config --request-timeout 1s {flags}"));
    for format in FORMATS {
        let run = audit(&format!("--contexts test,dead --as viewer --fail-under 0 -v -o {format}")).exits(2);
        for part in
            ["test: cannot list nodes", "test: cannot list storageclasses", "dead: cannot reach the cluster", "bad"]
        {
            assert!(run.out.contains(part), "{part}\n{run}");
        }
    }
    let started = Instant::now();
    let compliance = audit("--all-contexts -o json").exits(2).json()["compliance"].take();
    assert!(started.elapsed() < Duration::from_secs(10), "it waits once, and not for each type");
    let states: Vec<Value> =
        items(&compliance["clusters"]).map(|it| json!([it["cluster"], it["complete"], it["judged"]])).collect();
    assert_eq!(json!(states), json!([["dead", false, 0], ["test", true, 4], ["twin", true, 4]]));
    audit("--contexts test,twin,test").exits(1).says("FINDINGS   test   twin\n").says("75% compliant: 6 of 8 objects");
    audit("--contexts test,twni").exits(2).says("INCOMPLETE").says("Did you mean \"twin\"?");
    kubectl("delete clusterrolebinding viewer").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_listing_goes_on_after_its_token_has_expired() {
    let cluster = Cluster::installed();
    let (shop, api, folder) = (cluster.namespace("shop"), std::sync::Arc::new(Api::through("kubectl")), Folder::new());
    for index in 0..1100 {
        let headless = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": format!("s{index}"), "namespace": shop.0}, "spec": {"clusterIP": "None"}});
        assert_eq!(api.create(&headless, "").code, 201);
    }
    sh(r#"curl -s http://127.0.0.1:2379/v3/kv/compaction -d '{"revision": 3}'"#).ok();
    // Ages every third token, so that the real API server refuses it. Half of the refusals lose the newer token.
    let (tokens, refusals) = (AtomicUsize::new(0), std::sync::Arc::new(AtomicUsize::new(0)));
    let (counted, behind) = (refusals.clone(), std::sync::Arc::downgrade(&api));
    let front = HttpServer::start("127.0.0.1", move |request| {
        let aged = request
            .path
            .split_once("continue=")
            .filter(|_| tokens.fetch_add(1, Ordering::Relaxed) % 3 == 1)
            .map(|(start, token)| {
                let token: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
                format!("{start}continue={}", BASE64_URL_SAFE_NO_PAD.encode(token.with(json!({"rv": 2})).to_string()))
            });
        let (code, mut body) = behind.upgrade()?.get(aged.as_ref().unwrap_or(&request.path));
        if code == "410" && counted.fetch_add(1, Ordering::Relaxed) % 2 == 1 {
            body = body.replace("\"continue\"", "\"lost\"");
        }
        Some((format!("{code} Status"), body.into()))
    });
    let context = json!({"clusters": [{"name": "a", "cluster": {"server": format!("http://{}", front.address)}}], "contexts": [{"name": "a", "context": {"cluster": "a"}}], "current-context": "a"});
    let results =
        safeguards(&format!("audit -n {shop} -o json --kubeconfig {}", folder.write("config", context.to_string())))
            .ok()
            .results();
    assert_eq!(results.len(), 1100);
    assert!(refusals.load(Ordering::Relaxed) >= 2);
}
