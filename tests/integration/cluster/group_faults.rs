//! Members and registries that misbehave, in the real webhook.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::cluster::{Cluster, ours};
use crate::support::groups::*;
use crate::support::http::HttpServer;
use crate::support::objects::{Spoil, pod};
use crate::support::registry::{NODE, Registry};
use crate::support::wasm::{self, MISBEHAVIOURS, misbehaving};
use crate::support::{eventually, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn a_failing_member_ends_in_time_never_accepts_and_delays_nobody() {
    let cluster = Cluster::installed();
    let registry = Registry::start(NODE);
    let silent = HttpServer::start(NODE, |_| None);
    cluster.replace_spec(
        json!({"level": "Warn", "registries": [registry.entry(), {"host": silent.address, "insecure": true}]}),
    );
    let (shop, api) = (cluster.namespace("shop"), Api::through("kubectl"));
    let mut cases: Vec<(&str, Value, &str)> = MISBEHAVIOURS
        .map(|(name, code, says)| (name, json!({"module": registry.push_module(name, &misbehaving(code))}), says))
        .into();
    cases.push(("waits", signed(json!({"pubKeys": [registry.key("alice")]})), "its registry did not answer in time"));
    let negated = |(name, member, _): &(&str, Value, &str)| group(name, "!it()", json!({"it": member})).for_app(name);
    let rego =
        json!({"module": registry.push_module("opa", &wasm::rego("opa")), "settings": {"forbidden": "bystander"}});
    let hanging = alone("hanging", json!({"module": format!("{}/module:v1", silent.address)}));
    apply(&hanging).ok();
    activate(
        &cases
            .iter()
            .map(negated)
            .chain([alone("bystander", rego).for_app("bystander")])
            .collect::<Vec<Value>>()
            .iter()
            .collect::<Vec<_>>(),
    );
    let send = |name: &str| {
        let object =
            pod(name).image(&format!("{}/app", silent.address)).with(json!({"metadata": {"namespace": shop.0}}));
        let started = Instant::now();
        (api.create(&object, "?dryRun=All"), started.elapsed())
    };
    for (name, _, says) in &cases {
        let (answer, took) = send(name);
        assert!(
            answer.code == 500 && answer.message.contains(says) && took < Duration::from_secs(4),
            "{name}: {answer:?} in {took:?}"
        );
    }

    // The safeguards fail open after 3 s, and a member gets 2 s, so a delay would show in the answers.
    let is_done = AtomicBool::new(false);
    let answers = std::thread::scope(|scope| {
        for (name, ..) in cases.iter().cycle().take(24) {
            let (is_done, send) = (&is_done, &send);
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    assert_eq!(send(name).0.code, 500);
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
        }
        std::thread::sleep(Duration::from_millis(500));
        let answers: Vec<_> = (0..100).map(|_| send("bystander")).collect();
        is_done.store(true, Ordering::Relaxed);
        answers
    });
    for (answer, _) in &answers {
        assert!(
            answer.message.contains("the name bystander is taken") && answer.warnings[0].starts_with("[latest-tag]"),
            "{answer:?}"
        );
    }
    let mut times: Vec<Duration> = answers.iter().map(|(_, took)| *took).collect();
    times.sort();
    println!("bystanders: median {:?}, slowest {:?}", times[50], times[99]);
    assert_eq!(ours().kubectl("get pods -o jsonpath={..restartCount}").ok().out.replace(['0', ' '], ""), "");

    activate(&[&negated(&cases[2]).spec(json!({"failurePolicy": "Ignore"}))]);
    shop.try_create(&pod("traps")).exits(1).says("the policy group traps could not be evaluated");
    assert!(await_reason(&hanging, "ModuleNotLoaded").contains("no answer within"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_pods_export_traces_and_restart_with_their_registry_down() {
    let cluster = Cluster::disposable();
    let registry = Registry::start(NODE);
    let receiver = HttpServer::start(NODE, |_| Some(("200 OK".into(), Vec::new())));
    cluster.replace_spec(json!({"level": "Warn", "registries": [registry.entry()]}));
    let (shop, module) = (cluster.namespace("shop"), registry.push_module("opa", &wasm::rego("opa")));
    let members =
        json!({"has_label": labelled("team"), "downloaded": {"module": module}, "never_asked": labelled("app")});
    let traced = group("traced", "(has_label() || downloaded()) || false && never_asked()", members);
    activate(&[&traced]);
    shop.try_create(&pod("web")).ok();
    drop(registry);
    let variables = format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{} OTEL_BSP_SCHEDULE_DELAY=100 SAFEGUARDS_LOG_LEVEL=debug",
        receiver.address
    );
    ours().kubectl(&format!("set env deployment/safeguards {variables}")).ok();
    ours().await_rollout("deployment/safeguards");
    eventually("a new replica's answer", || {
        shop.try_create(&pod("web")).err.contains("downloaded failed: cannot load")
    });
    shop.try_create(&pod("web").with(json!({"metadata": {"labels": {"team": "a"}}}))).ok();
    assert!(
        await_reason(&traced, "ModuleNotLoaded").ends_with("That member fails, so requests that need it are refused")
    );
    safeguards("show").ok().says("1 of 1 pending");

    let exported = || {
        receiver
            .requests()
            .iter()
            .map(|request| String::from_utf8_lossy(&request.body).into_owned())
            .collect::<String>()
    };
    eventually("the spans", || {
        ["group/traced", "has_label", "downloaded"].iter().all(|name| exported().contains(name))
    });
    assert!(!exported().contains("never_asked") && receiver.requests()[0].head.contains("application/x-protobuf"));
    ours()
        .kubectl("logs --selector app.kubernetes.io/name --tail 200")
        .ok()
        .says(r#""member":"has_label","result":"rejected""#);
}
