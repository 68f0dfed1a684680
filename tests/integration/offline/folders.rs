use serde_json::{Value, json};

use crate::support::objects::{Spoil, deployment, limit_range, service};
use crate::support::run::rules_of;
use crate::support::{Folder, data, program, sh};

fn files(results: &[Value]) -> Vec<&str> {
    let mut files: Vec<&str> = results.iter().map(|result| result["file"].as_str().unwrap()).collect();
    files.dedup();
    files
}

#[test]
fn a_repository_is_judged_without_its_other_files() {
    let folder = Folder::new();
    let patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: main}]}}}";
    for (name, text) in [
        ("base/web.yaml", format!("{}\n{}", deployment("web"), service("web", "web"))),
        ("overlay/service.json", service("web", "web").to_string()),
        ("overlay/kustomization.yaml", "resources: [../base]\npatches: [{path: ../patches/web.yaml}]".into()),
        ("patches/web.yaml", patch.into()),
        ("chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0".into()),
        ("chart/values.yaml", "kind: simple\nreplicas: 1".into()),
        ("chart/templates/web.yaml", format!("{{{{- if .Values.a }}}}\n{patch}")),
        (".github/workflows/ci.yml", "on: push\njobs: {}".into()),
        (".git/stale.yaml", patch.into()),
        ("tsconfig.json", "{ // a comment\n\"a\": [}".into()),
    ] {
        folder.write(name, text);
    }
    assert_eq!(
        files(&folder.safeguards("dry-run . -o json").ok().results()),
        ["base/web.yaml", "overlay/service.json"]
    );
    folder
        .safeguards("dry-run .")
        .says("3 objects: 3 allowed; 6 other files skipped")
        .says("--helm ./chart")
        .says("-k ./overlay");
    folder.safeguards("dry-run base base/web.yaml").says("2 objects");
    folder.safeguards("dry-run chart").exits(2).says("no Kubernetes object was found");
    folder
        .safeguards("dry-run chart/values.yaml")
        .exits(2)
        .says("chart/values.yaml:1:1: this object has no apiVersion");

    folder.write("base/broken.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n\tname: a\n");
    folder.write("base/typo.yaml", patch.replace("apiVersion", "apiversion"));
    let broken = folder.safeguards("dry-run . -o json").exits(2).says("base/broken.yaml:4:").says("base/typo.yaml:1:1");
    assert_eq!((broken.results().len(), &broken.json()["errors"][0]["line"]), (3, &json!(4)));
}

#[test]
fn files_know_of_each_other() {
    let folder = Folder::new();
    folder.write("a.yaml", format!("{}{}", service("a", "web"), deployment("web").bare()));
    folder.write(
        "b.yaml",
        format!("{}{}", service("b", "web"), limit_range(json!({"type": "Container", "max": {"memory": "1Gi"}}))),
    );
    folder.write("c.yaml", service("c", "web").with(json!({"metadata": {"namespace": "other"}})).to_string());
    let results = folder.safeguards("dry-run . -n shop -o json").exits(1).results();
    assert_eq!(results.iter().map(|result| rules_of(result).len()).collect::<Vec<_>>(), [1, 0, 1, 0, 0]);
    assert_eq!(
        results[0]["findings"][0]["message"],
        "same selector as service b in namespace shop with overlapping ports"
    );
    assert!(results[1]["patch"].to_string().contains(r#""limits":{"cpu":"500m","memory":"1Gi"}"#));
    folder.write("only/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    folder.safeguards("dry-run only").ok().says("1 object: 1 allowed");
}

#[test]
#[ignore = "needs the test data, helm, kubectl"]
fn real_charts_and_overlays_are_judged_only_once_rendered() {
    let root = data("manifests");
    program("helm");
    program("kubectl");
    let run = |arguments: &str| sh(&format!("cd {} && kubectl-safeguards dry-run -o json {arguments}", root.display()));
    let whole =
        run(".").exits(1).says("--helm ./aks-store-demo/chart").says("-k ./aks-store-demo/kustomize/overlays/dev");
    let results = whole.results();
    assert!(
        results.len() > 150
            && !files(&results).iter().any(|file| file.contains("chart") || file.contains("kustomization"))
    );

    let overlay = run("-k aks-store-demo/kustomize/overlays/dev --pss-level Restricted").exits(1).results();
    assert_eq!((overlay.len(), files(&overlay)), (16, vec!["aks-store-demo/kustomize/overlays/dev"]));
    let values = Folder::new();
    let values = values.write("values.yaml", "storeFront: {image: {tag: latest}}");
    let tagged_latest = |flags: &str| {
        let results = run(&format!("--helm aks-store-demo/chart {flags}")).results();
        let is_found =
            |result: &&Value| rules_of(result).contains(&"latest-tag".into()) && result["name"] == "store-front";
        results.iter().find(is_found).map(|result| result["file"].clone())
    };
    assert_eq!(
        tagged_latest(&format!("--values {values}")),
        Some(json!("aks-store-demo/chart/templates/store-front.yaml"))
    );
    assert_eq!(tagged_latest(&format!("--values {values} --set storeFront.image.tag=1.0")), None);
    run("--helm missing/").exits(2).says("helm could not render it");
}
