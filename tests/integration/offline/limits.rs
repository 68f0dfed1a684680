use serde_json::json;

use crate::support::Folder;
use crate::support::groups::{GroupSpoil, alone, labelled};
use crate::support::objects::{Spoil, limit_range, list, pod};
use crate::support::run::{dry_run, piped};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";

#[test]
fn alias_bombs_are_refused_and_ordinary_aliases_are_not() {
    let levels: String =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))).collect();
    dry_run(format!("{HEAD}a0: &a0 x\n{levels}"), "").exits(2).says("aliases expand this document");
    let flat = |count: usize| format!("{HEAD}a: &a {}\nb: [{}]\n", "x".repeat(4000), "*a,".repeat(count));
    dry_run(flat(2000), "").exits(2).says("aliases expand this document");
    dry_run(flat(100), "").ok();
    dry_run(format!("{HEAD}a: &a [*a]\n"), "").exits(2).says("contains itself");
}

#[test]
fn deep_nesting_is_refused_in_every_syntax() {
    let flow = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let through_aliases: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for input in [
        format!("{HEAD}a: {}", flow(200)),
        format!("{HEAD}a: {}", flow(1_000_000)),
        format!("{HEAD}a:\n{}x", "- ".repeat(100_000)),
        format!("{HEAD}padding: {}\na0: &a0 x\n{through_aliases}", "x".repeat(10_000)),
        format!(r#"{{"apiVersion": "v1", "kind": "Thing", "a": {}}}"#, flow(1_000_000)),
    ] {
        dry_run(input, "").exits(2).says("nested more than 127 levels deep");
    }
    for format in ["json", "manifests"] {
        dry_run(format!("{HEAD}a: {}", flow(126)), &format!("-o {format}")).ok();
    }
}

#[test]
fn oversized_input_is_refused() {
    let folder = Folder::new();
    folder.sh("truncate -s 1G huge.yaml && kubectl-safeguards dry-run huge.yaml").exits(2).says("larger than 100 MiB");
    folder.safeguards("dry-run - < /dev/zero").exits(2).says("larger than 100 MiB");
    dry_run(format!("{HEAD}a: {}", "x".repeat(65 << 20)), "").exits(2).says("this document is larger than 64 MiB");
}

#[test]
fn aliases_cannot_multiply_what_is_judged() {
    let pod =
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{}]}}}}", "{},".repeat(1000));
    let list = format!("apiVersion: v1\nkind: List\nitems: [&a {pod}, {}]\n---\n", "*a,".repeat(190));
    dry_run(list.repeat(10), "").exits(2).says("aliases expand this document by more than 3 values");
}

#[test]
fn a_pod_whose_findings_would_fill_the_memory_is_refused() {
    let with_containers = |count: usize| pod("a").with_pod(json!({"containers": vec![json!({}); count]}));
    let long = "n".repeat(1 << 20);
    for (object, cause) in [
        (with_containers(1_000_000), "spec.containers has more than 10000 items"),
        (
            with_containers(1000).with(json!({"metadata": {"name": long}})),
            "metadata.name is longer than 253 characters",
        ),
        (pod("a").with_container(json!({"name": long})), "spec.containers[0].name is longer than 253 characters"),
    ] {
        dry_run(object.to_string(), "--pss-level Restricted -q").exits(2).says(cause);
    }
}

#[test]
fn a_link_to_a_pipe_in_a_folder_is_skipped() {
    let folder = Folder::new();
    folder.write("in/a.yaml", HEAD);
    folder.sh("mkfifo pipe && ln -s ../pipe in/b.yaml && timeout 60 kubectl-safeguards dry-run in").ok();
}

#[test]
fn an_interrupted_fix_leaves_only_whole_files() {
    let folder = Folder::new();
    let bare = pod("a").bare().to_string();
    for index in 0..2000 {
        folder.write(&format!("in/{index}.json"), &bare);
    }
    let has_begun = "while ! grep -q limits in/0.json; do sleep 0.01; done";
    // A shell starts a background job with SIGINT ignored.
    folder.sh(&format!("{{ kubectl-safeguards dry-run --fix -q in & }}; {has_begun}; kill -TERM $!; wait"));
    assert_eq!(folder.sh("ls -A in | wc -l").out.trim(), "2000");
    folder.safeguards("dry-run -q in").ok();
}

#[test]
fn a_condition_that_would_fill_the_memory_is_refused() {
    let expression = format!("size(['aaaaaaaaaaaaaaaa']{}) > 0", ".map(x,x+x+x+x+x+x+x+x)".repeat(11));
    let group = alone("a", labelled("app")).spec(json!({"matchConditions": [{"name": "a", "expression": expression}]}));
    piped("ulimit -v 4000000; kubectl-safeguards dry-run -", list([group, pod("a")]).to_string())
        .exits(2)
        .says("passes the cost limit");
}

/// Merging the LimitRanges anew for each Pod would use up the processor time that this allows.
#[test]
fn tens_of_thousands_of_limit_ranges_are_merged_once() {
    let range = limit_range(json!({"type": "Container", "max": {"cpu": "2", "memory": "2Gi"}}));
    let small_pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "image": "a:1"}]}});
    let mut documents = String::new();
    for index in 0..30_000 {
        for object in [&range, &small_pod] {
            documents += &format!("{}\n", object.clone().with(json!({"metadata": {"name": format!("a{index}")}})));
        }
    }
    piped("ulimit -t 30; kubectl-safeguards dry-run -q --rule probes=Disabled -", documents).ok();
}
