//! A second cluster with the built-in plugin off, where the webhook must answer as the first cluster's plugin does.

use serde_json::{Value, json};

use super::admission::{answers, configuration};
use crate::support::api::{Answer, Api};
use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, deployment, namespace, pod};
use crate::support::run::piped;
use crate::support::{Folder, Run, eventually, kubectl, sh};

struct Second {
    folder: Folder,
}

impl Second {
    fn start() -> Self {
        let second = Self { folder: Folder::new() };
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "namespaces": ["audited", "exempt"]}]});
        let (policy, log) =
            (second.folder.write("policy.json", policy.to_string()), second.folder.write("audit.log", ""));
        second
            .script(&format!(
                "up --disable-admission-plugins=PodSecurity --audit-policy-file={policy} --audit-log-path={log}"
            ))
            .ok();
        second
    }

    fn script(&self, arguments: &str) -> Run {
        sh(&format!("CLUSTER_DIR=$CLUSTER_DIR-second tests/test-cluster {arguments}"))
    }

    fn kubectl_command(&self) -> &'static str {
        "nsenter --target $(cat $CLUSTER_DIR-second/pid) --net -- kubectl --kubeconfig $CLUSTER_DIR-second/admin.conf"
    }

    fn kubectl(&self, arguments: &str) -> Run {
        self.script(&format!("run kubectl {arguments}"))
    }

    /// The sum over both replicas of the series that hold this text.
    fn metric(&self, series: &str) -> u64 {
        let addresses = self.kubectl("-n safeguards-system get pods -o 'jsonpath={.items[*].status.podIP}'").out;
        let pages = addresses
            .split(' ')
            .map(|address| self.script(&format!("run curl -sf http://{address}:8080/metrics")).ok().out);
        pages
            .collect::<String>()
            .lines()
            .filter(|line| line.starts_with(series))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }
}

impl Drop for Second {
    fn drop(&mut self) {
        self.script("down");
    }
}

fn in_namespace(name: &str, object: Value) -> Value {
    object.with(json!({"metadata": {"namespace": name}}))
}

/// Pod updates, debugging, invalid labels and tightening.
fn story(api: &Api, kubectl: &str) -> Vec<Answer> {
    api.create_namespace(&namespace("story", ""));
    let unscheduled = |name: &str| in_namespace("story", pod(name).with_pod(json!({"schedulerName": "none"})));
    let pods = ["b", "a", "c"].map(|name| unscheduled(name).privileged()).into_iter();
    let others = [
        unscheduled("good"),
        unscheduled("x").with_pod(json!({"hostPID": true})),
        unscheduled("y").with_pod(json!({"hostIPC": true})),
    ];
    let mut answers: Vec<Answer> = pods.chain(others).map(|pod| api.create(&pod, "")).collect();
    for labels in [
        "enforce=strict",
        "warn=x audit-version=1.2",
        "enforce=baseline",
        "enforce=restricted",
        "enforce=baseline",
        "enforce-version=v1.20",
    ] {
        answers.push(api.create(&namespace("new", labels), "?dryRun=All"));
        answers.push(api.send("PATCH", "/api/v1/namespaces/story", &namespace("story", labels)));
    }
    std::thread::sleep(std::time::Duration::from_secs(1));
    for patch in [
        json!({"metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}}),
        json!({"spec": {"activeDeadlineSeconds": 600, "tolerations": [{"operator": "Exists"}]}}),
        json!({"spec": {"containers": [{"name": "main", "image": "other:1"}]}}),
    ] {
        answers.extend(
            ["a", "good"]
                .map(|name| api.send("PATCH", &format!("/api/v1/namespaces/story/pods/{name}?dryRun=All"), &patch)),
        );
    }
    for (name, profile) in [("good", "sysadmin"), ("a", "restricted"), ("good", "restricted")] {
        let run =
            sh(&format!("{kubectl} -n story debug {name} --image busybox:1 --container {profile} --profile {profile}"));
        let message = run.err.split_once("pods ").map_or("", |(_, message)| message).into();
        answers.push(Answer { code: run.code as u16, message, warnings: Vec::new() });
    }
    answers
}

#[test]
#[ignore = "needs the test cluster"]
fn with_the_plugin_off_the_webhook_answers_in_its_place() {
    let _cluster = Cluster::empty();
    let (second, oracle) = (Second::start(), Api::through("kubectl"));
    second
        .kubectl("safeguards create --level Warn --excluded-ns '*'")
        .ok()
        .says("the webhook will enforce namespace labels");
    second.kubectl("safeguards show").ok().says("the webhook enforces the labels");
    let api = Api::through(second.kubectl_command());

    let (expected, expected_story) = (answers(&oracle), story(&oracle, "kubectl"));
    kubectl("delete namespaces --selector test --wait=false").ok();
    answers(&api)
        .iter()
        .zip(&expected)
        .filter(|(_, theirs)| theirs.code != 422)
        .for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    story(&api, second.kubectl_command())
        .iter()
        .zip(&expected_story)
        .for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    let told = format!("{expected_story:?}");
    for expected in [
        "a (and 2 other pods): privileged",
        "x (and 1 other pod): host namespaces",
        "is invalid: [",
        "is forbidden: violates",
    ] {
        assert!(told.contains(expected), "{expected} in {told}");
    }
    // The one deliberate difference.
    let annotated =
        json!({"metadata": {"annotations": {"seccomp.security.alpha.kubernetes.io/pod": "runtime/default"}}});
    assert_eq!(api.send("PATCH", "/api/v1/namespaces/story/pods/a?dryRun=All", &annotated).code, 403);

    let flag = configuration(&second.folder, json!({"exemptions": {"namespaces": ["exempt"]}}));
    second.kubectl(&format!("safeguards update {flag}")).ok().never_says("lift only");
    let exempt = namespace("exempt", "enforce=restricted");
    assert_eq!(
        api.create(&exempt, "?dryRun=All").warnings,
        [
            r#"namespace "exempt" is exempt from Pod Security, and the policy (enforce=restricted:latest) will be ignored"#
        ]
    );
    api.create_namespace(&exempt);
    api.create_namespace(&namespace(
        "audited",
        "enforce=baseline enforce-version=v1.26 audit=restricted audit-version=v1.26",
    ));
    let evaluations = |decision: &str, level: &str, mode: &str, resource: &str| {
        let labels = format!(
            r#"decision="{decision}",policy_level="{level}",policy_version="v1.26",mode="{mode}",request_operation="create",resource="{resource}""#
        );
        second.metric(&format!("pod_security_evaluations_total{{{labels},subresource=\"\"}}"))
    };
    let as_root = pod("a").with_pod(json!({"securityContext": null}));
    for (name, object) in [
        ("audited", as_root),
        ("audited", pod("a").privileged()),
        ("audited", deployment("a").privileged()),
        ("exempt", pod("a").privileged()),
    ] {
        api.create(&in_namespace(name, object), "?dryRun=All");
    }
    assert_eq!(
        [
            ("allow", "baseline", "enforce", "pod"),
            ("deny", "baseline", "enforce", "pod"),
            ("deny", "restricted", "audit", "pod"),
            ("deny", "baseline", "warn", "controller"),
            ("deny", "baseline", "warn", "pod")
        ]
        .map(|(decision, level, mode, resource)| evaluations(decision, level, mode, resource)),
        [1, 1, 2, 1, 0]
    );
    assert_eq!([second.metric("pod_security_exemptions_total{"), second.metric("pod_security_errors_total{")], [1, 0]);
    for annotation in [
        r#"enforce-policy":"baseline:v1.26""#,
        r#"audit-violations":"would violate PodSecurity \"restricted:v1.26\""#,
        r#"exempt":"namespace""#,
    ] {
        eventually(annotation, || {
            second.folder.read("audit.log").contains(&format!("pod-security.kubectl-safeguards.dev/{annotation}"))
        });
    }

    // A label that was stored while nothing checked it means restricted, and is an error that is not fatal.
    second.kubectl("safeguards update --suspend").ok();
    api.create_namespace(&namespace("invalid", "enforce=strict"));
    // Resuming enforces the story's labels again, and its privileged Pods are still there.
    second.kubectl("safeguards update --resume --allow-disruption").ok();
    assert!(
        api.create(&in_namespace("invalid", pod("a").privileged()), "?dryRun=All")
            .message
            .contains("restricted:latest")
    );
    assert_eq!(second.metric("pod_security_errors_total{fatal=\"false\""), 1);
    piped(&format!("{} label namespace invalid other=label", second.kubectl_command()), "").ok();

    for index in 0..200 {
        let name = format!("fresh-{index}");
        api.create_namespace(&namespace(&name, if index % 2 == 0 { "enforce=baseline" } else { "enforce=restricted" }));
        let denial = api.create(&in_namespace(&name, pod("a").privileged()), "?dryRun=All").message;
        assert!(
            denial.contains(if index % 2 == 0 { "\"baseline:latest\"" } else { "\"restricted:latest\"" }),
            "{index}: {denial}"
        );
    }
}
