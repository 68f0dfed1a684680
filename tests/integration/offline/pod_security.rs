use serde_json::{Value, json};

use crate::support::objects::{Spoil, deployment, list, namespace, pod};
use crate::support::run::{dry_run, rules_of};
use crate::support::{Folder, data, sh};

#[test]
#[ignore = "needs the test data"]
fn kubernetes_own_cases_get_their_verdicts_at_every_version() {
    let root = data("pss");
    let mut judged = 0;
    for level in ["baseline", "restricted"] {
        for minor in 0..=37 {
            let version = if minor == 37 { String::new() } else { format!("--pss-version v1.{minor}") };
            let folder = root.join(format!("{level}/v1.{minor}"));
            for result in
                sh(&format!("kubectl-safeguards dry-run {} -o json --pss-level {level} {version}", folder.display()))
                    .results()
            {
                let is_refused = rules_of(&result).iter().any(|rule| rule.starts_with("pss-"));
                assert_eq!(is_refused, result["file"].as_str().unwrap().contains("/fail/"), "{result}");
                judged += 1;
            }
        }
    }
    assert_eq!(judged, 4537);
}

#[test]
#[ignore = "needs the test data"]
fn they_get_the_same_verdicts_through_namespace_labels() {
    let (root, folder) = (data("pss"), Folder::new());
    let mut judged = 0;
    for (level, minor) in
        ["baseline", "restricted"].into_iter().flat_map(|level| (0..=37).map(move |minor| (level, minor)))
    {
        let labelled = folder.write(
            "namespace.json",
            namespace("shop", &format!("enforce={level} enforce-version=v1.{minor}")).to_string(),
        );
        let pods = root.join(format!("{level}/v1.{minor}"));
        for result in
            sh(&format!("kubectl-safeguards dry-run {} {labelled} -n shop --level Warn -o json", pods.display()))
                .results()
        {
            assert_eq!(result["verdict"] == "denied", result["file"].as_str().unwrap().contains("/fail/"), "{result}");
            judged += usize::from(result["kind"] == "Pod");
        }
    }
    assert_eq!(judged, 4537);
}

fn said(objects: impl IntoIterator<Item = Value>, flags: &str) -> Vec<String> {
    let results = dry_run(list(objects).to_string(), &format!("-o json -n shop --excluded-ns shop {flags}")).results();
    let findings = results.iter().flat_map(|result| result["findings"].as_array().unwrap());
    findings.map(|it| format!("{} {}", it["action"].as_str().unwrap(), it["message"].as_str().unwrap())).collect()
}

#[test]
fn a_workload_whose_pods_would_be_refused_is_denied_even_where_excluded() {
    let detail = r#"PodSecurity "baseline:latest": host namespaces (hostPID=true)"#;
    let workload = deployment("web").with_pod(json!({"hostPID": true}));
    assert_eq!(
        said([namespace("shop", "enforce=baseline audit=baseline"), workload], ""),
        ["deny Its Pods would be refused: violates", "audit would violate", "warn would violate"]
            .map(|start| format!("{start} {detail}"))
    );
    assert_eq!(
        said([namespace("shop", "warn=strict")], ""),
        [
            r#"deny metadata.labels[pod-security.kubernetes.io/warn]: Invalid value: "strict": must be one of privileged, baseline, restricted"#
        ]
    );
}

#[test]
fn offline_latest_and_newer_pins_mean_the_given_version() {
    let probing = pod("a").with_container(json!({"startupProbe": {"tcpSocket": {"host": "db", "port": 1}}}));
    for (pin, flags, count) in
        [("latest", "", 1), ("latest", "--pss-version v1.33", 0), ("v1.99", "--pss-version 1.33", 0), ("v1.33", "", 0)]
    {
        let labelled = namespace("shop", &format!("enforce=baseline enforce-version={pin}"));
        assert_eq!(said([labelled, probing.clone()], flags).len(), count, "{pin} {flags}");
    }
}

#[test]
fn the_configuration_is_read_in_each_of_its_formats() {
    let folder = Folder::new();
    let alone = |version: &str| {
        json!({"apiVersion": format!("pod-security.admission.config.k8s.io/{version}"), "kind": "PodSecurityConfiguration",
               "defaults": {"enforce": "baseline", "audit": ""}, "exemptions": {"runtimeClasses": ["kata"], "usernames": null}})
    };
    let inside = |plugin: Value| json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [{"name": "Other"}, plugin]});
    folder.write("beside.yaml", alone("v1").to_string());
    let embedded = [
        json!({"name": "PodSecurity", "configuration": alone("v1")}),
        json!({"name": "PodSecurity", "path": "beside.yaml"}),
    ];
    for configuration in ["v1", "v1beta1", "v1alpha1"].map(alone).into_iter().chain(embedded.map(inside)) {
        let flag = format!("--pod-security-config {}", folder.write("config.yaml", configuration.to_string()));
        let sandboxed = pod("b").privileged().with_pod(json!({"runtimeClassName": "kata"}));
        assert_eq!(said([pod("a").privileged(), sandboxed.clone()], &flag).len(), 1, "{configuration}");
        assert_eq!(said([namespace("shop", "enforce=baseline"), sandboxed], &flag).len(), 1);
    }
    for (mistake, cure) in [
        (json!({"defaults": {"enforce": "Baseline"}}), "defaults.enforce: must be one of"),
        (json!({"exemptions": {"users": []}}), "Did you mean"),
        (json!({"apiVersion": "v1"}), "expected kind: PodSecurityConfiguration"),
    ] {
        dry_run(
            "",
            &format!("--pod-security-config {}", folder.write("bad.yaml", alone("v1").with(mistake).to_string())),
        )
        .exits(2)
        .says(cure);
    }
}

#[test]
fn a_suggested_command_quotes_its_namespace() {
    let hostile = pod("a").privileged().with(json!({"metadata": {"namespace": "a; rm x\n"}}));
    dry_run(hostile.to_string(), "--suggest-pss")
        .ok()
        .says("namespace 'a; rm x\\n' pod-security.kubernetes.io/enforce=privileged");
}
