use serde_json::json;

use super::reading::we_read;
use crate::support::objects::{Spoil, deployment, list, pod};
use crate::support::run::{dry_run, piped};
use crate::support::terminal::Terminal;
use crate::support::{Folder, sh, variable};

const FORMATS: [&str; 8] = ["text", "table", "json", "yaml", "sarif", "junit", "github", "manifests"];
const NASTY: &str = "a\"'<b>&%0A::error::x\u{1b}[31m\n[link](http://x){0}";

fn nasty() -> String {
    pod(NASTY).with_container(json!({"name": NASTY, "image": NASTY, "resources": null})).to_string()
}

fn python(script: &str, input: String) -> String {
    let packages = "jsonschema, junitparser, yaml";
    assert!(
        sh(&format!("/usr/bin/python3 -c 'import {packages}'")).code == 0,
        "this test needs Python with {packages}"
    );
    piped(&format!("/usr/bin/python3 -c 'import json, os, sys, {packages}; {script}'"), input).ok().out
}

#[test]
fn the_exit_code_is_the_same_in_every_format() {
    let (good, bad) = (pod("a").to_string(), pod("a").image("nginx").to_string());
    for format in FORMATS {
        for (input, flags, code) in
            [(&good, "--strict", 0), (&bad, "", 1), (&bad, "--level Warn", 0), (&bad, "--level Warn --strict", 1)]
        {
            dry_run(input, &format!("-o {format} {flags}")).exits(code);
        }
        dry_run(format!("{good}\n---\n: ["), &format!("-o {format}")).exits(2).says("invalid YAML");
        dry_run("# nothing", &format!("-o {format}")).exits(2);
    }
    assert_eq!(dry_run(pod("a").bare().to_string(), "--quiet").ok().out, "");
}

#[test]
#[ignore = "needs the test data, Python packages"]
fn json_has_the_documented_shape_and_yaml_the_same_data() {
    let run = sh("kubectl-safeguards dry-run docs/examples/web.yaml --rule probes=Disabled -o json").exits(1);
    let mut report = run.json();
    assert_eq!(report["results"][0]["patch"].take()[0]["path"], "/spec/template/spec/containers/0/resources");
    assert!(
        report["results"][0]["findings"][0]["remedy"]
            .take()
            .as_str()
            .unwrap()
            .starts_with("Using explicit version tags")
    );
    assert_eq!(
        report,
        json!({"version": 1, "errors": [],
            "summary": {"objects": 1, "allowed": 0, "warned": 0, "denied": 1, "excluded": 0, "mutated": 1},
            "results": [{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web",
                "file": "docs/examples/web.yaml", "verdict": "denied", "patch": null,
                "findings": [{"rule": "latest-tag", "action": "deny", "remedy": null, "line": 17, "column": 18,
                    "message": "Please specify an explicit, versioned image tag such as '1.0' for container web.",
                    "path": "spec.template.spec.containers[0].image"}]}]})
    );
    let excluded = dry_run(pod("a").image("nginx").to_string(), "-n kube-system -o json").ok().results().remove(0);
    assert_eq!(
        (&excluded["verdict"], &excluded["findings"], &excluded["patch"]),
        (&json!("excluded"), &json!([]), &json!([]))
    );
    let from_yaml = python("json.dump(yaml.safe_load(sys.stdin), sys.stdout)", dry_run(nasty(), "-o yaml").out);
    assert_eq!(from_yaml.parse::<serde_json::Value>().unwrap(), dry_run(nasty(), "-o json").json());
}

#[test]
#[ignore = "needs Python packages, the SARIF schema"]
fn sarif_validates_against_the_published_schema() {
    variable("SAFEGUARDS_TEST_SARIF_SCHEMA");
    let folder = Folder::new();
    folder.write(
        "my app/#1.json",
        nasty().replace("[link](http://x){0}\",\"liveness", "[link](http://x){0}:latest\",\"liveness"),
    );
    folder.write("broken.yaml", "apiVersion: v1\nkind: [");
    folder.write("config", "{apiVersion: kubectl-safeguards.dev/v1, kind: DeploymentSafeguards, spec: {rules: {latest-tag: Warn}, exemptions: [{rules: [resource-requests], reason: a, namespace: '*'}]}}");
    let run = folder.safeguards("dry-run . -o sarif --allowed-images reg.io --config config").exits(2);
    let sarif = &run.json()["runs"][0];
    let results = sarif["results"].as_array().unwrap();
    assert_eq!(results.iter().map(|result| &result["level"]).collect::<Vec<_>>(), ["note", "warning", "error"]);
    assert_eq!(results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "my%20app/%231.json");
    assert!(results[2]["message"]["text"].as_str().unwrap().contains(r"\[link\](http://x){{0}}"));
    assert_eq!(sarif["invocations"][0]["executionSuccessful"], false);
    python(
        r#"jsonschema.validate(json.load(sys.stdin), json.load(open(os.environ["SAFEGUARDS_TEST_SARIF_SCHEMA"])))"#,
        run.out,
    );
}

#[test]
#[ignore = "needs Python packages"]
fn junit_loads_in_a_public_parser() {
    let input = format!("{}\n{}\n---\n: [", nasty(), pod("good"));
    let script = "report = junitparser.JUnitXml.fromstring(sys.stdin.buffer.read()); \
                  print(report.tests, report.failures, report.errors, [case.name for suite in report for case in suite][0])";
    let said = python(script, dry_run(input, "-o junit --allowed-images localhost:5000").out);
    assert_eq!(said, "3 1 1 Pod default/a\"'<b>&%0A::error::x\\u{1b}[31m\\n[link](http://x){0}\n");
}

#[test]
fn text_from_manifests_stays_text() {
    for format in FORMATS {
        dry_run(nasty(), &format!("-o {format} --allowed-images reg.io")).exits(1).never_says("\u{1b}");
    }
    dry_run(nasty(), "--diff").never_says("\u{1b}");
    let annotations = dry_run(nasty(), "-o github --allowed-images reg.io").out;
    for line in annotations.lines() {
        let (properties, message) = line.strip_prefix("::error ").unwrap().split_once("::").unwrap();
        assert!(properties.contains("%250A%3A%3Aerror") && message.matches("%0A").count() == 1, "{line}");
    }
    assert_eq!(we_read(dry_run(nasty(), "-o manifests").out.as_bytes()).unwrap()[0]["metadata"]["name"], NASTY);
}

#[test]
fn no_excerpt_or_diff_shows_a_secret() {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"password": "hunter2"}});
    let bad = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "image": "a"}]}});
    for input in [
        format!("{secret}{bad}"),
        format!("{bad} {secret}"),
        list([secret.clone(), bad.clone()]).to_string(),
        format!("# yaml\n{secret}\n---\n{bad}\n---\n{secret}\n"),
        format!("# yaml\n{}", list([bad.clone(), secret.clone()]).to_string().replace("]},{", "]},\n {")),
    ] {
        dry_run(&input, "--diff").exits(1).says("+++").never_says("hunter2");
        dry_run(input.replace("\"hunter2\"", "[hunter2"), "--diff").exits(2).never_says("hunter2");
        dry_run(input.replace("\"kind\":\"Secret\",", ""), "--diff").exits(2).never_says("hunter2");
    }
}

#[test]
fn repeats_are_folded_and_a_closed_pipe_is_quiet() {
    let many = list((0..2000).map(|index| deployment(&format!("web-{index}")).image("nginx"))).to_string();
    let folded = dry_run(&many, "").says("... and 1975 more for latest-tag").says("latest-tag   denied   2000");
    assert!(folded.out.lines().count() < 60);
    dry_run(&many, "--verbose").says("web-1999");
    assert_eq!(piped("kubectl-safeguards dry-run - -o json | head -n 1", &many).exits(1).err, "");
}

#[test]
#[ignore = "needs tmux"]
fn colour_appears_only_on_a_terminal_that_wants_it() {
    let command = "kubectl-safeguards dry-run docs/examples/web.yaml";
    let coloured = Terminal::run(&format!("env -u NO_COLOR {command}"));
    assert!(coloured.expect("exit=1").screen_with_colours().contains("\u{1b}[91m"));
    let plain = Terminal::run(&format!("NO_COLOR=1 {command}"));
    assert!(!plain.expect("exit=1").screen_with_colours().contains('\u{1b}'));
    sh(command).never_says("\u{1b}");
}
