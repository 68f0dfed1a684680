//! A manifest must mean to us what it means to kubectl, or a privileged Pod could pass the check.

use serde_json::{Value, json};

use crate::support::run::{dry_run, piped, rules_of};
use crate::support::{Folder, Run, kubectl, program, repository};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";
const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  restartPolicy: Never\n  containers:\n  - name: a\n    image: a:1\n";

pub fn kubectl_reads(input: impl AsRef<[u8]>) -> Run {
    piped("kubectl patch --local -f - --type merge -p {} -o json", input)
}

/// Through the library, so that no YAML writer stands between the reader and the comparison.
pub fn we_read(input: &[u8]) -> Result<Vec<Value>, String> {
    use source::{Provenance, Source, parse_all};
    let (sources, mut arenas) = ([Source::decode("input".into(), input, Provenance::Stdin)], Vec::new());
    let parsed = parse_all(&sources, &mut arenas, &|_| {});
    let objects =
        parsed.documents.iter().flat_map(|document| &document.manifests).map(|manifest| manifest.node.to_json());
    parsed.errors.first().map_or_else(|| Ok(objects.collect()), |error| Err(error.to_string()))
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

fn values() -> Vec<(&'static str, Value)> {
    vec![
        ("[yes, On, y, yEs, NO, ~, Null, nULL]", json!([true, true, true, "yEs", false, null, null, "nULL"])),
        (
            "[0644, 00, 0x1F, 0o17, 0b11, 1_000, 089, -010, +5, 1:30]",
            json!([420, 0, 31, 15, 3, 1000, 89, -8, 5, "1:30"]),
        ),
        (
            "[1e3, .5, 1., 1.5Gi, 1e999, -inf, 2027-06-30, 1.2.3, 0x]",
            json!([1000, 0.5, 1, "1.5Gi", "1e999", "-inf", "2027-06-30", "1.2.3", "0x"]),
        ),
        (
            "[!!str yes, !!bool 'yes', !!int '0x10', !other true, ! true, !!binary YQ==]",
            json!(["yes", true, 16, "true", "true", "a"]),
        ),
        ("{on: 1, 0x10: 2, 1.5: 3, 'no': 4, !!binary cA==: 5}", json!({"true": 1, "16": 2, "1.5": 3, "no": 4, "p": 5})),
        ("[&base {p: true, q: 1}, {<<: *base, p: false}]", json!([{"p": true, "q": 1}, {"p": false, "q": 1}])),
        ("[&base {p: true}, {p: false, <<: *base}]", json!([{"p": true}, {"p": true}])),
        ("{<<: [{p: 1}, {p: 2, q: 2}], '<<': 3}", json!({"p": 1, "q": 2, "<<": 3})),
        ("{p: false, p: true}", json!({"p": true})),
        ("|\n  a\n  ---\n  b", json!("a\n---\nb\n")),
        ("\n  p: [a,\nb]\n  q: \"c\nd\"", json!({"p": ["a", "b"], "q": "c d"})),
    ]
}

/// Each with the names of the objects in it.
fn streams() -> Vec<(Vec<u8>, &'static str)> {
    let named = |name: &str| HEAD.replace("name: a", &format!("name: {name}"));
    let as_json = |name: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}).to_string();
    vec![
        (format!("{HEAD}--- # note\n{}", named("b")).into(), "a b"),
        (format!("---\n---\n# only a comment\n---\n\n{HEAD}...\n---   \n").into(), "a"),
        (format!("{HEAD}---\n{}", named("b")).replace('\n', "\r\n").into(), "a b"),
        (format!("\u{feff}{HEAD}---\n\u{feff}{}", named("b")).into(), "a b"),
        (utf16(HEAD, u16::to_le_bytes), "a"),
        (utf16(HEAD, u16::to_be_bytes), "a"),
        ([b"# caf\xe9\n", HEAD.as_bytes()].concat(), "a"),
        (format!("{}{}\n\t{}", as_json("a"), as_json("b"), as_json("c")).into(), "a b c"),
        (format!("{}\n---\n{}", as_json("a"), named("b")).into(), "a b"),
        (format!("{{apiVersion: v1, kind: List, items: [{}, {}]}}", as_json("a"), as_json("b")).into(), "a b"),
        ("{apiVersion: v1, kind: PodList, items: [{metadata: {name: b}}]}".into(), "b"),
        (format!("{HEAD}items: [{}]", as_json("b")).into(), "b"),
        (format!("{HEAD}---\n{}items:\n", named("b")).into(), "a"),
    ]
}

#[test]
fn scalars_merges_and_streams_are_read_as_specified() {
    for (text, expected) in values() {
        assert_eq!(we_read(format!("{HEAD}value: {text}").as_bytes()).unwrap()[0]["value"], expected, "{text}");
    }
    for (stream, expected) in streams() {
        let names: Vec<String> =
            we_read(&stream).unwrap().iter().map(|it| it["metadata"]["name"].as_str().unwrap().into()).collect();
        assert_eq!(names.join(" "), expected, "{}", String::from_utf8_lossy(&stream));
    }
}

#[test]
#[ignore = "needs kubectl"]
fn real_kubectl_reads_them_the_same() {
    program("kubectl");
    // 1.32 refuses YAML that follows JSON.
    let minor = kubectl("version --client -o json").ok().json()["clientVersion"]["minor"].take();
    assert!(minor.as_str() >= Some("34"), "this test needs kubectl 1.34 or later");
    let documents = values().into_iter().map(|(text, _)| format!("{HEAD}value: {text}").into_bytes());
    for input in documents.chain(streams().into_iter().map(|(stream, _)| stream)) {
        assert_eq!(
            we_read(&input).unwrap(),
            kubectl_reads(&input).ok().objects(),
            "{}",
            String::from_utf8_lossy(&input)
        );
    }
}

#[test]
fn what_kubectl_would_read_otherwise_than_an_editor_is_refused() {
    for separator in ['\u{85}', '\u{2028}', '\u{2029}'] {
        dry_run(format!("{POD}  # note{separator}  hostPID: true\n"), "").exits(2).says("<stdin>:10:9: U+");
        dry_run(format!("--- # note{separator}items: []\n{POD}"), "").exits(2);
    }
    dry_run(format!("{HEAD}...\n{POD}"), "").exits(2).says("kubectl would drop this document");
    dry_run(format!("{HEAD}--- {{a: b}}\n"), "").exits(2).says("<stdin>:4:1: kubectl allows only a comment");
    dry_run(&utf16(POD, u16::to_le_bytes)[2..], "").exits(2).says("no byte-order mark");
}

#[test]
fn an_item_with_null_items_is_still_an_object() {
    let item = "{apiVersion: v1, kind: Pod, items: null, spec: {hostPID: true}}";
    dry_run(format!("{HEAD}items: [{item}]"), "--pss-level Baseline").exits(1).says("pss-host-namespaces");
}

#[test]
fn a_repeated_key_gets_a_note_and_a_merge_does_not() {
    let baseline = "--pss-level Baseline";
    dry_run(format!("{POD}  hostPID: false\n  hostPID: true\n"), baseline)
        .exits(1)
        .says("note: <stdin>:11:3: the key \"hostPID\" is repeated");
    dry_run(format!("{POD}    securityContext: {{<<: {{privileged: true}}, privileged: false}}\n"), baseline)
        .ok()
        .never_says("note:");
}

#[test]
fn the_api_servers_defaults_and_types_apply() {
    let rules = |text: String| rules_of(&dry_run(text, "-o json --pss-level Restricted --level Warn").results()[0]);
    let has = |text: String, rule: &str| rules(text).contains(&rule.into());
    assert!(has(POD.replace("Never", "Always") + "    readinessProbe: {}\n    livenessProbe:\n", "probes"));
    assert!(has(POD.replace("  name: a\nspec", "  generateName: a-\nspec").replace("a:1", "a"), "latest-tag"));
    assert!(!has(format!("{POD}  volumes: [{{name: a}}]\n"), "pss-volume-types"));
    assert!(has(format!("{POD}    ports: [{{containerPort: 80}}]\n  hostNetwork: true\n"), "pss-host-ports"));
    assert!(rules(POD.replace("v1\nkind: Pod", "serving.knative.dev/v1\nkind: Service")).is_empty());
    let exported = POD
        .replace("  name: a\nspec", "  name: a\n  managedFields: [{fieldsV1: {'f:spec': {.: {}}}}]\nspec")
        + "status: {phase: Running}\n";
    assert_eq!(rules(exported), rules(POD.into()));

    for (cpu, is_raised) in [
        ("0.5", false),
        ("1", false),
        ("1e3", false),
        (".5", false),
        ("100000u", false),
        ("0.099", true),
        ("99000u", true),
    ] {
        let result = dry_run(format!("{POD}    resources: {{requests: {{cpu: {cpu}, memory: 129M}}}}\n"), "-o json")
            .ok()
            .results()
            .remove(0);
        assert_eq!(result["patch"] != json!([]), is_raised, "{cpu}");
    }
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nspec:\n  template: {}\n";
    for (text, error) in [
        (
            format!("{POD}    resources:\n      limits: {{memory: 2GB}}\n"),
            ":11:24: spec.containers[0].resources.limits.memory must be a quantity",
        ),
        (format!("{deployment}  replicas: \"3\"\n"), ":5:13: spec.replicas must be a whole number, not a string"),
        (POD.replace("  - name", "    name"), ":8:5: spec.containers must be a list, not a map"),
        (format!("{POD}  hostPID: 'true'\n"), "spec.hostPID must be true or false"),
        (deployment.replace("apps/v1", "extensions/v1beta1"), ":1:13: apiVersion must be apps/v1"),
        (deployment.replace("Deployment", "Deploymnet"), ":2:7: kind is not one that Kubernetes has. Did you mean"),
        (deployment.replace("Deployment", "Ｄｅｐｌｏｙｍｅｎｔ"), "kind must be a word of ASCII letters"),
    ] {
        dry_run(text, "").exits(2).says(error);
    }
}

#[test]
fn a_file_gives_the_same_findings_however_it_was_saved() {
    let (folder, clean) =
        (Folder::new(), std::fs::read_to_string(repository().join("docs/examples/web.yaml")).unwrap());
    let crlf = clean.replace('\n', "\r\n");
    let findings = |name: &str, bytes: Vec<u8>| {
        folder.write(name, bytes);
        folder.safeguards(&format!("dry-run '{}' -o json", name.split('/').next().unwrap())).exits(1).results()[0]["findings"].clone()
    };
    let expected = findings("clean.yaml", clean.clone().into());
    assert_eq!((&expected[1]["line"], &expected[1]["column"]), (&json!(17), &json!(18)));
    for (name, bytes) in [
        ("bom.yaml", format!("\u{feff}{crlf}").into()),
        ("powershell.yaml", utf16(&crlf, u16::to_le_bytes)),
        ("big-endian.yaml", utf16(&clean, u16::to_be_bytes)),
        ("trailing.yaml", clean.replace('\n', "  \n").into()),
        ("unended.yaml", clean.trim_end().into()),
        ("my folder/WEB APP.YAML", clean.clone().into()),
        ("short/web.yml", clean.clone().into()),
        ("any-extension.txt", clean.clone().into()),
    ] {
        assert_eq!(findings(name, bytes), expected, "{name}");
    }
    assert_eq!(folder.safeguards("dry-run <(cat clean.yaml) -o json").results()[0]["findings"], expected);
    let as_json = serde_json::to_string_pretty(&we_read(clean.as_bytes()).unwrap()[0]).unwrap();
    let line = as_json.lines().position(|line| line.contains("nginx")).unwrap() + 1;
    assert_eq!(findings("json/web.json", as_json.into())[1]["line"], line);
}
