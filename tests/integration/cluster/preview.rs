use serde_json::json;

use super::parity::{PLAIN, built_in_objects};
use crate::support::cluster::{Cluster, Namespace, stored_spec, traces};
use crate::support::objects::{Spoil, deployment, list};
use crate::support::terminal::Terminal;
use crate::support::{data, safeguards};

fn run_privileged(namespace: &Namespace) {
    namespace.apply(&deployment("agent").privileged().replicas(1)).ok();
    namespace.await_rollout("deployment/agent");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_preview_lists_the_damage_and_refuses_to_strand_a_pod() {
    let root = data("manifests");
    let cluster = Cluster::empty();
    let applications = PLAIN.map(|files| {
        let namespace = cluster.namespace("app");
        let objects =
            built_in_objects(&root, files).into_iter().filter_map(|object| match object["kind"].as_str().unwrap() {
                "Deployment" | "StatefulSet" => Some(object.replicas(0)),
                "Service" => Some(object),
                _ => None,
            });
        namespace.apply(&list(objects)).ok();
        namespace
    });
    let [store, _, boutique, ..] = &applications;
    boutique.kubectl("autoscale deployment loadgenerator --max 2").ok();
    let agents = cluster.namespace("agents");
    run_privileged(&agents);

    let create = "create --level Enforce --pss-level Baseline";
    let summary = safeguards(&format!("{create} --dry-run")).ok().says("--verbose lists every object");
    let summary = summary.says(&format!("stranded  Deployment agent in {agents}")).out;
    assert!(summary.lines().count() < 40, "{summary}");
    let preview = safeguards(&format!("{create} --dry-run --verbose")).ok().says("Nothing was changed").out;
    let section = |namespace: &Namespace| {
        preview.split("\n\n").find(|part| part.starts_with(&format!("{namespace}\n"))).unwrap().to_owned()
    };
    assert!(section(boutique).contains("denied    Deployment loadgenerator: probes"), "{preview}");
    assert!(
        section(store)
            .contains("overwrites a value. Set resources of container order-service: cpu request 100m (was 1m)"),
        "{preview}"
    );
    assert!(section(boutique).contains("mutated   Deployment frontend: resource-requests, anti-affinity"), "{preview}");
    assert_eq!(preview.matches("has an autoscaler").count(), 1);
    assert!(
        section(&agents).contains("stranded  Deployment agent: 1 running Pod could not be replaced (pss-privileged)"),
        "{preview}"
    );
    for flags in ["", "--yes"] {
        safeguards(&format!("{create} {flags}")).exits(1).says(&format!("--add-excluded-ns {agents}"));
    }
    assert_eq!(traces(), "");

    safeguards(&format!("{create} --excluded-ns {agents}")).ok();
    safeguards("update --excluded-ns ''").exits(1);
    assert_eq!(stored_spec()["excludedNamespaces"], json!([agents.0]));
    safeguards("update --excluded-ns '' --allow-disruption").ok();
    // The applications have no replicas, and their next Pods still count.
    safeguards("update --allowed-images localhost:5000 --verbose")
        .exits(1)
        .says("stranded  Deployment order-service: its next Pods would be refused (allowed-images)");
    // The agent's Pod is stranded already, which must not block the next change.
    safeguards("update --allowed-images localhost:5000 --excluded-ns 'app-*'").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn prompts_choose_the_level_and_the_exclusions_and_ctrl_c_changes_nothing() {
    let cluster = Cluster::empty();
    let (agents, shop) = (cluster.namespace("agents"), cluster.namespace("shop"));
    run_privileged(&agents);
    shop.apply(&deployment("web").image("nginx")).ok();
    let create = "kubectl safeguards create --pss-level Baseline";
    let interrupt = |terminal: &Terminal| {
        terminal.press("C-c").expect("exit=130").expect("tty=same");
        assert!(terminal.shows_cursor());
    };
    let prompts = [("Level:", "Down Enter"), ("Namespaces to exclude", "Enter"), ("Go ahead?", "")];
    for stop in 0..prompts.len() {
        let terminal = Terminal::run(create);
        prompts[..stop].iter().for_each(|(prompt, keys)| _ = terminal.expect(prompt).press(keys));
        interrupt(terminal.expect(prompts[stop].0));
    }
    assert_eq!(traces(), "");

    let terminal = Terminal::run(create);
    terminal.expect("Level:").press("Down Enter").expect("1 denied, 0 mutated, 1 Pod stranded").press("Space Enter");
    terminal.expect(&format!("{create} --level Enforce --excluded-ns {agents}")).expect("exit=0");
    assert_eq!(
        (&stored_spec()["level"], &stored_spec()["excludedNamespaces"]),
        (&json!("Enforce"), &json!([agents.0]))
    );

    interrupt(Terminal::run("kubectl safeguards delete").expect("Delete the safeguards"));
    Terminal::run("kubectl safeguards delete").expect("Delete the safeguards").press("n").expect("Nothing was changed");
    safeguards("show").ok();
    Terminal::run("kubectl safeguards delete").expect("Delete the safeguards").press("y").expect("exit=0");
    assert_eq!(traces(), "");
}
