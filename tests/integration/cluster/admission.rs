//! Pod Security Admission with the API server's own plugin on, which is also the oracle.

use serde_json::{Value, json};

use super::parity::{PLAIN, built_in_objects};
use crate::support::api::{Answer, Api};
use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, deployment, list, pod};
use crate::support::run::{dry_run, piped};
use crate::support::{Folder, data, kubectl, random_pods, safeguards, sh};

/// The API server's answer to each random object.
pub fn answers(api: &Api) -> Vec<Answer> {
    let namespaces = random_pods::namespaces();
    namespaces.iter().for_each(|namespace| api.create_namespace(namespace));
    random_pods::objects(&namespaces).iter().map(|object| api.create(object, "?dryRun=All")).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn dry_run_says_what_the_built_in_plugin_says_byte_for_byte() {
    let _cluster = Cluster::empty();
    let (answers, namespaces) = (answers(&Api::through("kubectl")), random_pods::namespaces());
    let objects = random_pods::objects(&namespaces);
    let flags = "-o json --excluded-ns '*'";
    let results = dry_run(list(objects.clone()).to_string(), &format!("{flags} --from-cluster")).results();
    let offline =
        dry_run(list([objects.clone(), namespaces].concat()).to_string(), &format!("{flags} --pss-version v1.34"))
            .results();
    kubectl("delete namespaces --selector test --wait=false").ok();
    let mut tally = [0; 3];
    for (index, answer) in answers.into_iter().enumerate().filter(|(_, answer)| answer.code != 422) {
        let findings = results[index]["findings"].as_array().unwrap();
        let said = |action: &str| {
            findings
                .iter()
                .filter(|it| it["action"] == action)
                .map(|it| it["message"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let denial = said("deny")
            .pop()
            .filter(|_| objects[index]["kind"] == "Pod")
            .map(|it| format!("pods \"o{index}\" is forbidden: {it}"));
        let predicted = Answer {
            code: if denial.is_some() { 403 } else { 201 },
            message: denial.unwrap_or_default(),
            warnings: said("warn"),
        };
        assert_eq!(predicted, answer, "{}", objects[index]);
        assert_eq!(offline[index]["findings"], results[index]["findings"]);
        tally[if answer.code == 403 { 0 } else { 2 - answer.warnings.len() }] += 1;
    }
    assert!(tally.iter().sum::<usize>() >= 2000 && tally.iter().all(|count| *count > 300), "{tally:?}");
}

pub fn configuration(folder: &Folder, settings: Value) -> String {
    let head = json!({"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"});
    format!("--pod-security-config {}", folder.write("admission.yaml", head.with(settings).to_string()))
}

#[test]
#[ignore = "needs the test cluster"]
fn defaults_fill_in_for_missing_labels_and_nothing_is_said_twice() {
    let cluster = Cluster::installed();
    let [plain, exempt, labelled, open] =
        ["plain", "exempt", "labelled", "open"].map(|prefix| cluster.namespace(prefix));
    kubectl(&format!("label namespace {labelled} pod-security.kubernetes.io/enforce=restricted")).ok();
    kubectl(&format!("label namespace {open} pod-security.kubernetes.io/enforce=privileged pod-security.kubernetes.io/warn=privileged")).ok();
    plain.apply(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "runc"})).ok();
    let controller = "system:serviceaccount:kube-system:job-controller";
    let exemptions =
        json!({"namespaces": [exempt.0], "usernames": ["root", controller], "runtimeClasses": ["sandbox"]});
    let folder = Folder::new();
    let flag = configuration(
        &folder,
        json!({"defaults": {"enforce": "baseline", "warn": "restricted"}, "exemptions": exemptions}),
    );
    cluster
        .update(&format!("{flag} --excluded-ns '*'"))
        .says("lift only the defaults")
        .says("exempts everyone who can make its workloads");

    let (bad, as_root) = (pod("a").privileged(), "create --dry-run=server --as root --as-group system:masters");
    plain.try_create(&bad).exits(1).says(r#"is forbidden: violates PodSecurity "baseline:latest": privileged"#);
    exempt.try_create(&bad).ok().never_says("PodSecurity");
    plain.send(as_root, &bad).ok().never_says("PodSecurity");
    plain.try_create(&bad.clone().with_pod(json!({"runtimeClassName": "sandbox"}))).ok().never_says("PodSecurity");
    open.try_create(&bad).ok().never_says("PodSecurity");
    labelled.send(as_root, &bad).exits(1).says("restricted:latest");

    // kubectl and the API server both drop exact repeats, so the audit of who spoke is the prediction's.
    let workload = deployment("web").privileged();
    for namespace in [&plain, &labelled] {
        assert_eq!(namespace.try_create(&workload).ok().err.matches("would violate PodSecurity").count(), 1);
        let predicted = piped(
            &format!("kubectl safeguards dry-run --from-cluster -f - -n {namespace} -o json"),
            workload.to_string(),
        )
        .exits(1)
        .out;
        assert_eq!(
            (predicted.matches("would violate").count(), predicted.matches("Its Pods would be refused").count()),
            (1, 1)
        );
    }
    cluster.update("--pod-security-config ''");
    plain.apply(&deployment("agent").privileged().replicas(1)).ok();
    plain.await_rollout("deployment/agent");
    safeguards(&format!("update {flag}")).exits(1).says("could not be replaced (pod-security-admission)");
    kubectl("delete runtimeclass sandbox").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn suggested_labels_draw_no_warning_and_stricter_ones_do() {
    let root = data("manifests");
    let cluster = Cluster::installed();
    cluster.update("--suspend");
    let mut levels = Vec::new();
    for files in PLAIN {
        let (namespace, objects) = (cluster.namespace("app"), built_in_objects(&root, files));
        let objects: Vec<Value> = objects.into_iter().filter(|object| object["kind"] != "Namespace").collect();
        let workloads: Vec<Value> =
            objects.iter().filter(|object| object["spec"]["template"].is_object()).cloned().collect();
        // Stored, but on no node: their images cannot be pulled.
        let pods = workloads.iter().enumerate().map(|(index, workload)| {
            let pod = workload["spec"]["template"]
                .clone()
                .with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{index}")}}));
            pod.with_pod(json!({"serviceAccountName": null, "schedulerName": "none"}))
        });
        namespace.apply(&list(pods)).ok();
        let suggest = |input: &str, format: &str| {
            piped(
                &format!("kubectl safeguards dry-run {input} -n {namespace} --suggest-pss -o {format}"),
                list(objects.clone()).to_string(),
            )
            .ok()
        };
        let level = suggest("-f -", "json").json()["namespaces"][0]["level"].as_str().unwrap().to_owned();
        assert_eq!(suggest("--live", "json").json()["namespaces"][0]["level"], level);
        sh(&suggest("-f -", "text").out).ok().says("labeled").never_says("Warning");
        namespace.try_create(&list(workloads)).ok().never_says("PodSecurity");
        if let Some(stricter) =
            ["privileged", "baseline", "restricted"].into_iter().skip_while(|it| *it != level).nth(1)
        {
            kubectl(&format!("label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce={stricter}"))
                .says("existing pods in namespace");
        }
        levels.push(level);
    }
    assert!(levels.contains(&"privileged".into()) && levels.contains(&"baseline".into()), "{levels:?}");
}
