//! Who is judged, and when.

use crate::testing::{Case, deployment, pod, service};

const BAD: &str = "containers: [{name: a, image: nginx, securityContext: {privileged: true}}]";
const BASELINE: &str = "podSecurityStandardsLevel: Baseline, rules: {probes: Disabled}";
const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const OPERATOR: &str = "system:serviceaccount:db:operator";

fn case(object: &str) -> Case {
    Case::new(object).config(BASELINE)
}

fn with_metadata(object: &str, metadata: &str) -> String {
    object.replacen("name: web", &format!("name: web, {metadata}"), 1)
}

fn owned(object: &str) -> String {
    with_metadata(object, "ownerReferences: [{kind: X, controller: true}]")
}

#[test]
fn every_rule_fires_on_its_bad_example_and_not_on_its_good_one() {
    for rule in crate::all_rules() {
        let count = |example: &str| {
            let (sibling, object) = example.split_once("---\n").unwrap_or((example, example));
            let case = Case::new(object).beside(sibling);
            case.config("podSecurityStandardsLevel: Restricted, allowedImages: [registry.example]")
                .messages(rule.name)
                .len()
        };
        assert!(count(rule.bad) > 0, "{rule}");
        assert_eq!(count(rule.good), 0, "{rule}");
    }
}

#[test]
fn levels_decide_between_denying_warning_and_silence() {
    let outcome = |config: &str| case(&deployment(BAD)).config(config).run();
    assert_eq!(outcome("").findings, ["deny latest-tag", "deny pss-privileged"]);
    for config in ["level: Warn", "warnNamespaces: [sh*]"] {
        assert_eq!(outcome(config).findings, ["warn resource-requests", "warn latest-tag", "warn pss-privileged"]);
        assert!(outcome(config).mutations.is_empty());
    }
    let one_enforced =
        outcome("level: Warn, rules: {resource-requests: Enforce, probes: Disabled, latest-tag: Disabled}");
    assert_eq!((one_enforced.findings, one_enforced.mutations.len()), (vec!["warn pss-privileged".into()], 1));
    let excluded = outcome("excludedNamespaces: [shop]");
    assert!(excluded.findings.is_empty() && excluded.mutations.is_empty());
}

#[test]
fn mutation_converges() {
    let once = case(&deployment(BAD)).run();
    assert_eq!(once.mutations.len(), 2);
    assert_eq!(case(&once.object.to_string()).run().object, once.object);
}

#[test]
fn what_a_controller_makes_meets_only_the_security_rules() {
    let outcome = case(&owned(&pod(BAD))).by(CONTROLLER).run();
    assert_eq!((outcome.findings, outcome.mutations.len()), (vec!["deny pss-privileged".into()], 0));
    assert_eq!(case(&owned(&pod(BAD))).run().findings, ["deny latest-tag", "deny pss-privileged"]);
}

#[test]
fn what_an_operator_owns_is_warned_about_and_never_mutated() {
    let outcome = case(&owned(&deployment(BAD))).by(OPERATOR).run();
    assert_eq!(outcome.findings, ["warn resource-requests", "warn latest-tag", "deny pss-privileged"]);
    assert!(outcome.mutations.is_empty());
    assert_eq!(case(&deployment(BAD)).by(OPERATOR).run().findings, ["deny latest-tag", "deny pss-privileged"]);
    assert!(case(&owned(&deployment(BAD).replace("Deployment", "ReplicaSet"))).run().mutations.is_empty());
}

#[test]
fn a_mirror_pod_passes_only_from_a_kubelet() {
    let mirror = with_metadata(&pod(BAD), "annotations: {kubernetes.io/config.mirror: x}");
    assert!(case(&mirror).by("system:node:a").run().findings.is_empty());
    assert!(case(&mirror).run().findings.contains(&"deny pss-privileged".into()));
}

#[test]
fn istios_placeholder_is_skipped_in_templates_only() {
    let placeholder = "topologySpreadConstraints: [{}], containers: [{name: istio-proxy, image: auto}]";
    let outcome = case(&deployment(placeholder)).run();
    assert!(outcome.findings.is_empty() && outcome.mutations.is_empty());
    assert_eq!(case(&pod(placeholder)).run().findings, ["deny latest-tag"]);
}

#[test]
fn what_istios_placeholder_sets_is_judged_and_what_it_leaves_out_is_not() {
    let pod_security = |container: &str| {
        let workload = deployment(&format!("containers: [{{name: istio-proxy, image: auto, {container}}}]"));
        case(&workload).config("podSecurityStandardsLevel: Restricted, allowedImages: [reg.io]").predict().denials()
    };
    assert!(pod_security("").is_empty());
    assert_eq!(pod_security("securityContext: {privileged: true}"), ["pss-privileged"]);
    assert_eq!(pod_security("securityContext: {capabilities: {add: [NET_RAW]}}"), ["pss-capabilities"]);
}

#[test]
fn scaling_a_workload_whose_pods_are_refused_is_predicted_to_stall() {
    let stored = deployment(BAD);
    let scaled = case(&stored.replace("replicas: 1", "replicas: 3")).replacing(&stored);
    assert!(scaled.run().denials().is_empty());
    let predicted = scaled.predict();
    assert_eq!(predicted.denials(), ["pss-privileged"]);
    assert!(predicted.messages.last().unwrap().ends_with("(in its ReplicaSets)"), "{:?}", predicted.messages);
    assert_eq!(case(&stored).predict().denials(), ["latest-tag", "pss-privileged"]);
}

#[test]
fn an_update_that_keeps_the_pod_spec_is_denied_only_for_what_it_adds() {
    let stored = deployment(BAD);
    let scaled = case(&stored.replace("replicas: 1", "replicas: 3")).replacing(&stored).run();
    assert_eq!(
        scaled.findings,
        ["warn resource-requests", "warn anti-affinity", "warn latest-tag", "warn pss-privileged"]
    );
    assert!(scaled.mutations.is_empty());
    let labelled = case(&with_metadata(&stored, "labels: {kubernetes.azure.com: a}")).replacing(&stored).run();
    assert_eq!(labelled.denials(), ["reserved-labels"]);
}

#[test]
fn an_update_that_changes_the_pod_spec_must_comply_unless_existing_violations_are_allowed() {
    let stored = deployment(BAD);
    let changed = deployment(&format!("hostPID: true, {BAD}"));
    let denials = |config: &str| case(&changed).replacing(&stored).config(config).run().denials();
    assert_eq!(denials(""), ["latest-tag", "pss-host-namespaces", "pss-privileged"]);
    assert_eq!(denials("allowExistingViolations: true"), ["pss-host-namespaces"]);

    let mounting = |path: &str| deployment(&format!("volumes: [{{name: a, hostPath: {{path: {path}}}}}]"));
    let widened = case(&mounting("/")).replacing(&mounting("/var/log")).config("allowExistingViolations: true");
    assert_eq!(widened.run().denials(), ["pss-host-path"]);
}

#[test]
fn a_pod_update_is_denied_only_for_an_image_a_debug_container_or_a_profile() {
    let stored = pod(BAD);
    let denials = |sent: &str| case(sent).replacing(&stored).run().denials();
    assert!(denials(&with_metadata(&stored, "labels: {kubernetes.azure.com: a}")).is_empty());
    assert!(denials(&pod(&format!("activeDeadlineSeconds: 5, {BAD}"))).is_empty());
    assert!(denials(&pod(&format!("ephemeralContainers: [{{name: d, image: busybox}}], {BAD}"))).is_empty());
    let privileged_debug = format!("ephemeralContainers: [{{name: d, securityContext: {{privileged: true}}}}], {BAD}");
    assert_eq!(denials(&pod(&privileged_debug)), ["pss-privileged"]);
    assert_eq!(denials(&stored.replace("nginx", "httpd")), ["latest-tag", "pss-privileged"]);
    let unconfined = "annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}";
    assert_eq!(denials(&with_metadata(&stored, unconfined)), ["pss-apparmor"]);
}

#[test]
fn a_service_is_denied_only_for_a_new_clash() {
    let with_app = |name: &str, app: &str| service(name, &format!("selector: {{app: {app}}}, ports: [{{port: 80}}]"));
    let findings =
        |old: &str| case(&with_app("b", "x")).beside(&with_app("a", "x")).replacing(&with_app("b", old)).run().findings;
    assert_eq!(findings("x"), ["warn unique-selectors"]);
    assert_eq!(findings("z"), ["deny unique-selectors"]);
}

#[test]
fn an_exemption_covers_only_what_it_names_and_only_until_it_expires() {
    let workload = deployment("hostPID: true, containers: [{name: a, image: reg.io/a}, {name: b, image: reg.io/b}]");
    let denials = |narrowing: &str| {
        let rules = "rules: [latest-tag, pss-host-namespaces], reason: x";
        case(&workload).config(&format!("exemptions: [{{{rules}, {narrowing}}}]")).run().denials()
    };
    for covering in
        ["namespace: shop", "namespace: '*', labels: {app: web}, image: reg.io", "namespace: shop, expires: 2027-01-01"]
    {
        assert!(denials(covering).is_empty(), "{covering}");
    }
    for partial in ["namespace: shop, container: a", "namespace: shop, image: reg.io/a"] {
        assert_eq!(denials(partial), ["latest-tag", "pss-host-namespaces"], "{partial}");
    }
    for missing in ["namespace: other", "namespace: shop, labels: {app: x}", "namespace: shop, expires: 2026-12-31"] {
        assert_eq!(denials(missing).len(), 3, "{missing}");
    }
}

#[test]
fn an_exemption_stops_the_mutator_and_stays_visible() {
    let exemption = "exemptions: [{rules: [resource-requests, anti-affinity], reason: x, namespace: shop}]";
    let outcome = case(&deployment("containers: [{name: a, image: 'a:1'}]")).config(exemption).run();
    assert_eq!((outcome.findings, outcome.mutations.len()), (vec!["exempt resource-requests".into()], 0));
}

#[test]
fn custom_kinds_are_judged_by_group_and_template_path() {
    let as_kind =
        |api_version: &str, kind: &str| deployment(BAD).replace("apps/v1", api_version).replace("Deployment", kind);
    assert_eq!(case(&as_kind("argoproj.io/v1alpha1", "Rollout")).run().denials(), ["latest-tag", "pss-privileged"]);
    let volcano = as_kind("batch.volcano.sh/v1alpha1", "Job");
    assert!(case(&volcano).run().findings.is_empty());
    let kinds = "workloadKinds: [{group: batch.volcano.sh, kind: Job, resource: jobs, templatePath: spec.template}]";
    assert_eq!(case(&volcano).config(kinds).run().denials(), ["latest-tag", "pss-privileged"]);
}
