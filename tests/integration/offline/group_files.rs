//! `dry-run` with policy groups: the native members, what a group matches, and the expression.

use serde_json::{Value, json};

use crate::support::groups::{GroupSpoil, alone, group, group_finding, labelled, native, objection_in};
use crate::support::objects::{Spoil, deployment, list, namespace, pod, service};
use crate::support::run::dry_run;
use crate::support::{Folder, Random, Run, sh};

fn judge(objects: impl IntoIterator<Item = Value>) -> Run {
    dry_run(list(objects).to_string(), "--level Warn -o json")
}

/// What the member says against the object; "" where it accepts.
#[track_caller]
fn objection(member: Value, object: Value) -> String {
    objection_in(judge([alone("a", member).on("*", "*"), object]))
}

#[test]
fn trusted_repos_reads_references_as_a_runtime_does() {
    let digest = format!("sha256:{}", "a".repeat(64));
    for (settings, image, expected) in [
        (json!({"tags": {"reject": ["latest"]}}), "nginx", "tags not allowed: latest"),
        (json!({"tags": {"reject": ["latest", "*-rc?"]}}), "nginx:1-rc2", "tags not allowed: 1-rc2"),
        (json!({"tags": {"reject": ["latest"]}, "unknown": 1}), &format!("nginx:1@{digest}"), ""),
        (json!({"tags": {"reject": ["latest"]}}), &format!("nginx@{digest}"), "tags not allowed: latest"),
        (json!({"registries": {"allow": ["*.azurecr.io"]}}), "shop.azurecr.io/web:1", ""),
        (
            json!({"registries": {"allow": ["*.azurecr.io"]}}),
            "evil.example/shop.azurecr.io/web:1",
            "registries not allowed: evil.example",
        ),
        (
            json!({"registries": {"reject": ["docker.io"]}, "tags": {"reject": ["1"]}}),
            "index.docker.io/a/b:1",
            "registries not allowed: docker.io; tags not allowed: 1",
        ),
        (json!({"images": {"allow": ["nginx"]}}), "docker.io/library/nginx:1.27", ""),
        (json!({"images": {"allow": ["nginx"]}}), "evil.example/nginx:1", "images not allowed: evil.example/nginx:1"),
        (json!({"images": {"reject": ["nginx"]}}), "quay.io/nginx:1", "images not allowed: quay.io/nginx:1"),
        (json!({"images": {"allow": ["nginx:1"]}}), "nginx:2", "images not allowed: nginx:2"),
        (json!({"images": {"allow": ["bitnami/*"]}}), "bitnami/redis:7", ""),
        (
            json!({"images": {"allow": ["bitnami/*"]}}),
            "evil.example/bitnami/redis:7",
            "images not allowed: evil.example/bitnami/redis:7",
        ),
        (
            json!({"images": {"reject": ["nginx:1"]}}),
            &format!("nginx:1@{digest}"),
            &format!("images not allowed: nginx:1@{digest}"),
        ),
        (json!({"registries": {"reject": ["ghcr.io"]}}), "ghcr.io:443/a/b:1", "registries not allowed: ghcr.io"),
        (json!({"registries": {"reject": ["ghcr.io"]}}), "ghcr.io:0443/a:1", "images not allowed: ghcr.io:0443/a:1"),
        (
            json!({"registries": {"reject": ["docker.io"]}}),
            "registry-1.docker.io/a/b:1",
            "registries not allowed: docker.io",
        ),
        (json!({"registries": {"allow": ["ghcr.io"]}}), "ghcr.io:443/a/b:1", "registries not allowed: ghcr.io:443"),
        (json!({"images": {"reject": ["docker.io/*"]}}), "quay.io/a/b:1", ""),
        (json!({"images": {"reject": ["nginx:latest"]}}), "nginx:1.27", "images not allowed: nginx:1.27"),
        (json!({"images": {"reject": ["reg.io:443/*"]}}), "reg.io:443/a:1", "images not allowed: reg.io:443/a:1"),
        (json!({"images": {"allow": ["reg.io:443/*"]}}), "reg.io:443/a:1", ""),
        (json!({}), "Not An Image", "images not allowed: Not An Image"),
    ] {
        let expected =
            if expected.is_empty() { String::new() } else { format!("not allowed, reported errors: {expected}") };
        assert_eq!(
            objection(native("trusted-repos", settings.clone()), deployment("web").image(image)),
            expected,
            "{settings} {image}"
        );
    }
}

#[test]
fn the_other_native_members_use_the_real_modules_words() {
    let marked =
        pod("a").with(json!({"metadata": {"labels": {"z": "1", "b": "x1"}, "annotations": {"z": "1", "b": "12"}}}));
    let settings = json!({
        "denied_labels": ["z", "app"], "constrained_labels": {"b": "^\\d"}, "mandatory_labels": ["m", "n"],
        "denied_annotations": ["z"], "constrained_annotations": {"b": "2"},
    });
    assert_eq!(
        objection(native("safe-labels", settings.clone()), marked.clone()),
        "The following labels are denied: app,z. The following labels are violating user constraints: b. The following mandatory labels are missing: m,n"
    );
    assert_eq!(objection(native("safe-annotations", settings), marked), "The following annotations are not allowed: z");

    let with_init = pod("a")
        .with_pod(json!({"initContainers": [{"name": "i", "image": "a:1", "securityContext": {"privileged": true}}]}));
    assert_eq!(
        objection(native("pod-privileged", Value::Null), with_init.clone()),
        "Privileged init container is not allowed"
    );
    assert_eq!(objection(native("pod-privileged", json!({"skip_init_containers": true})), with_init), "");
    assert_eq!(
        objection(native("pod-privileged", json!({})), deployment("a").privileged()),
        "Privileged container is not allowed"
    );

    let builtin = |rule: &str, settings: Value| json!({"module": format!("builtin://{rule}"), "settings": settings});
    let keeps_capabilities = pod("a").with_container(json!({"securityContext": {"capabilities": null}}));
    assert!(objection(builtin("latest-tag", json!({})), pod("a").image("nginx")).contains("versioned image tag"));
    assert!(
        objection(builtin("allowed-images", json!({"allowedImages": ["quay.io"]})), pod("a"))
            .contains("localhost:5000")
    );
    assert_ne!(objection(builtin("pss-capabilities", json!({})), keeps_capabilities.clone()), "");
    assert_eq!(objection(builtin("pss-capabilities", json!({"level": "Baseline"})), keeps_capabilities), "");
}

#[test]
fn members_see_the_objects_that_would_be_stored_by_then() {
    let member = native("unique-service-selector-policy", json!({}));
    let granted = member.clone().with(json!({"contextAwareResources": [{"apiVersion": "v1", "kind": "Service"}]}));
    let elsewhere = service("d", "web").with(json!({"metadata": {"namespace": "other"}}));
    let headless = service("c", "web").with(json!({"spec": {"clusterIP": "None", "ports": [{"port": 9}]}}));
    let services = [service("a", "web"), service("b", "web"), headless, elsewhere, service("a", "web")];
    let results = judge([alone("unique", granted).on("", "services")].into_iter().chain(services)).exits(1).results();
    let said: Vec<&str> = results[1..]
        .iter()
        .map(|it| group_finding(it).map_or("", |it| it["causes"][0]["message"].as_str().unwrap()))
        .collect();
    let clash = r#"service is using selector(s) already defined by these services: ["a"]"#;
    assert_eq!(said, ["", clash, clash, "", ""]);
    judge([alone("unique", member).on("", "services"), service("a", "web")])
        .exits(2)
        .says("not in its contextAwareResources");
}

#[test]
fn a_group_judges_what_the_api_server_would_send_it() {
    let never = || group("never", "false", json!({"a": labelled("a")}));
    let object =
        |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}});
    let in_namespace = |name: &str| pod("web").with(json!({"metadata": {"namespace": name}}));
    let condition =
        |expression: &str| never().spec(json!({"matchConditions": [{"name": "c", "expression": expression}]}));
    let in_tests =
        never().spec(json!({"namespaceSelector": {"matchExpressions": [{"key": "test", "operator": "Exists"}]}}));
    let only = |field: &str, value: Value| {
        never().spec(json!({"rules": [never()["spec"]["rules"][0].clone().with(json!({field: value}))]}))
    };
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition").with(
        json!({"spec": {"group": "farm.example", "scope": "Cluster", "names": {"kind": "Goose", "plural": "geese"}}}),
    );
    for (group, object, is_judged) in [
        (never(), pod("web"), true),
        (never(), deployment("web"), true),
        (never(), service("web", "web"), false),
        (never(), in_namespace("kube-system"), false),
        (never(), in_namespace("excluded"), true),
        (never().for_app("web"), deployment("web"), true),
        (never().for_app("api"), deployment("web"), false),
        (never().for_tenant("shop"), in_namespace("shop"), true),
        (never().for_tenant("shop"), in_namespace("other"), false),
        (never().on("", "namespaces").for_tenant("shop"), namespace("shop", ""), false),
        (in_tests.clone(), in_namespace("labelled"), true),
        (in_tests, in_namespace("unknown"), false),
        (only("operations", json!(["UPDATE"])), pod("web"), false),
        (only("apiVersions", json!(["v2"])), pod("web"), false),
        (only("scope", json!("Cluster")), pod("web"), false),
        (never().on("", "pods/exec"), pod("web"), false),
        (never().on("networking.k8s.io", "networkpolicies"), object("networking.k8s.io/v1", "NetworkPolicy"), true),
        (
            never().on("networking.k8s.io", "ingresses").for_tenant("default"),
            object("networking.k8s.io/v1", "Ingress"),
            true,
        ),
        (never().on("farm.example", "geese"), object("farm.example/v1", "Goose"), true),
        (never().on("farm.example", "geese").for_tenant("default"), object("farm.example/v1", "Goose"), false),
        (never().on("*", "*"), alone("other", labelled("a")), false),
        (
            condition(
                "object.spec.containers.exists(c, c.name.upperAscii() == 'MAIN') && request.namespace == 'default'",
            ),
            pod("web"),
            true,
        ),
        (condition("object.spec.terminationGracePeriodSeconds + 1 == 2 && oldObject == null"), pod("web"), true),
        (
            condition("object.spec.restartPolicy == 'Always' && object.spec.serviceAccountName == 'default'"),
            deployment("web"),
            true,
        ),
        (
            condition("object.spec.containers[0].imagePullPolicy == 'Always'"),
            pod("web").image("nginx").with_container(json!({"imagePullPolicy": null})),
            true,
        ),
        (condition("object.spec.type == 'ClusterIP'").on("", "services"), service("web", "web"), true),
        (condition("object.metadata.?annotations.a.orValue('') == 'b'"), pod("web"), false),
        (
            condition("!request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"),
            deployment("web"),
            false,
        ),
    ] {
        let input = list([group.clone(), namespace("labelled", ""), definition.clone(), object.clone()]).to_string();
        let run = dry_run(input, "-o json --level Warn --excluded-ns excluded");
        let found = group_finding(&run.results()[3]).is_some_and(|finding| finding["rule"] == "group/never");
        assert_eq!((found, run.code < 2), (is_judged, true), "{}\n{object}\n{run}", group["spec"]);
    }
    for broken in ["object.spec.absent == 1", "authorizer.path('/').check('get').allowed()", "object.metadata.name"] {
        judge([condition(broken).spec(json!({"failurePolicy": "Ignore"})), pod("web")])
            .exits(2)
            .says("cannot be evaluated");
    }
    let with_password = pod("web").with_container(json!({"env": [{"name": "A", "value": "hunter2"}]}));
    judge([condition("object.metadata.labels[object.spec.containers[0].env[0].value] == 'x'"), with_password])
        .exits(2)
        .says("[hidden]")
        .never_says("hunter2");
    judge([only("scope", json!("Cluster")).for_tenant("shop")])
        .exits(2)
        .says("rules[0].scope: a namespaced group cannot");
    judge([condition("object.("), pod("web")]).exits(2).says("spec.matchConditions[0].expression: is not valid CEL");
    let monitored = judge([never().spec(json!({"mode": "monitor"})), pod("web")]).ok().results();
    assert_eq!(
        (&monitored[1]["verdict"], &group_finding(&monitored[1]).unwrap()["action"]),
        (&json!("allowed"), &json!("audit"))
    );
}

#[test]
fn a_finding_points_into_the_workload_and_suits_every_format() {
    let check = "dry-run docs/examples/web.yaml --level Warn --policies docs/examples/groups/trusted.yaml";
    let results = sh(&format!("kubectl-safeguards {check} -o json")).exits(1).results();
    let finding = group_finding(&results[0]).unwrap();
    let on_image = results[0]["findings"].as_array().unwrap().iter().find(|it| it["rule"] == "latest-tag").unwrap();
    assert_eq!((results.len(), &finding["path"], &finding["line"]), (1, &on_image["path"], &on_image["line"]));
    assert_eq!(
        finding["causes"][1],
        json!({"field": "spec.policies.owned", "message": "The following mandatory labels are missing: team"})
    );
    for format in ["text", "table", "yaml", "sarif", "junit", "github"] {
        sh(&format!("kubectl-safeguards {check} -o {format}")).exits(1).says("group/pinned-or-owned");
    }
    let folder = Folder::new();
    folder.write(
        "group.yaml",
        std::fs::read_to_string("docs/examples/groups/trusted.yaml").unwrap().replace("|| owned()", "|| onwed()"),
    );
    folder
        .safeguards("dry-run group.yaml")
        .exits(2)
        .says("group.yaml:19:3: the policy group pinned-or-owned is invalid: spec.expression")
        .never_says("allowed");
    for file in ["groups/policies.yml", "web.yaml"] {
        sh(&format!("kubectl-safeguards dry-run docs/examples/web.yaml --policies docs/examples/{file}"))
            .exits(2)
            .says("--policies takes");
    }
}

/// Rust evaluates the same tree, with `None` for a member that fails.
enum Tree {
    Constant(bool),
    Member(usize),
    Not(Box<Tree>),
    Pair(&'static str, Box<Tree>, Box<Tree>),
}

impl Tree {
    fn random(random: &mut Random, depth: usize) -> Self {
        match if depth == 0 { 0 } else { random.below(6) } {
            0 if random.one_in(8) => Self::Constant(random.one_in(2)),
            0 => Self::Member(random.below(5)),
            1 => Self::Not(Self::random(random, depth - 1).into()),
            _ => Self::Pair(
                random.pick(&["&&", "||", "&&", "||", "==", "!="]),
                Self::random(random, depth - 1).into(),
                Self::random(random, depth - 1).into(),
            ),
        }
    }

    /// With only the parentheses that precedence needs.
    fn text(&self, binding: usize) -> String {
        match self {
            Self::Constant(value) => value.to_string(),
            Self::Member(index) => format!("m{index}()"),
            Self::Not(operand) => format!("!{}", operand.text(3)),
            Self::Pair(operator, left, right) => {
                let own = ["||", "&&"].iter().position(|it| it == operator).unwrap_or(2);
                let text = format!("{} {operator} {}", left.text(own), right.text(own + 1));
                if own < binding { format!("({text})") } else { text }
            }
        }
    }

    fn value(&self, members: &[Option<bool>], ran: &mut Vec<usize>) -> Option<bool> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Member(index) => {
                ran.extend((!ran.contains(index)).then_some(*index));
                members[*index]
            }
            Self::Not(operand) => operand.value(members, ran).map(|value| !value),
            Self::Pair(operator, left, right) => match (*operator, left.value(members, ran)) {
                ("&&", Some(false)) => Some(false),
                ("||", Some(true)) => Some(true),
                ("==" | "!=", None) => None,
                (_, left) => match (*operator, left, right.value(members, ran)) {
                    ("&&", _, Some(false)) => Some(false),
                    ("||", _, Some(true)) => Some(true),
                    ("==", Some(left), Some(right)) => Some(left == right),
                    ("!=", Some(left), Some(right)) => Some(left != right),
                    (_, Some(_), Some(right)) => Some(right),
                    _ => None,
                },
            },
        }
    }
}

#[test]
fn verdicts_short_circuit_and_causes_follow_the_truth_table() {
    let mut random = Random(7);
    let trees: Vec<Tree> = (0..150).map(|_| Tree::random(&mut random, 4)).collect();
    let mut members: Value = (0..4).map(|index| (format!("m{index}"), labelled(&format!("l{index}")))).collect();
    // With no grant, this one always fails.
    members["m4"] = native("unique-service-selector-policy", json!({}));
    let groups = trees
        .iter()
        .enumerate()
        .map(|(index, tree)| group(&format!("g{index}"), &tree.text(0), members.clone()).on("", "services"));
    let rows: Vec<Vec<Option<bool>>> =
        (0..16).map(|row| (0..5).map(|bit| (bit < 4).then_some(row >> bit & 1 == 1)).collect()).collect();
    let services = rows.iter().enumerate().map(|(index, row)| {
        let labels: Value =
            (0..4).filter(|bit| row[*bit] == Some(true)).map(|bit| (format!("l{bit}"), "yes")).collect();
        service(&format!("s{index}"), &format!("s{index}")).with(json!({"metadata": {"labels": labels}}))
    });
    let (results, mut seen) = (judge(services.chain(groups)).results(), [0; 3]);
    for (row, result) in rows.iter().zip(&results) {
        for (index, tree) in trees.iter().enumerate() {
            let (mut ran, case) = (Vec::new(), format!("{} with {row:?}", tree.text(0)));
            let expected = tree.value(row, &mut ran);
            seen[expected.map_or(2, usize::from)] += 1;
            let finding =
                result["findings"].as_array().unwrap().iter().find(|it| it["rule"] == format!("group/g{index}"));
            let Some(finding) = finding else {
                assert_eq!(expected, Some(true), "{case}");
                continue;
            };
            let message = finding["message"].as_str().unwrap();
            assert_eq!(expected, (!message.contains("could not be evaluated")).then_some(false), "{case}");
            assert_eq!(message.contains("m4 failed"), ran.contains(&4), "{case}");
            let causes: Vec<String> =
                ran.iter().filter(|it| row[**it] == Some(false)).map(|it| format!("spec.policies.m{it}")).collect();
            assert_eq!(
                finding["causes"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["field"].as_str().unwrap())
                    .collect::<Vec<_>>(),
                causes,
                "{case}"
            );
        }
    }
    assert!(seen.iter().all(|count| *count > 300), "{seen:?}");
}
