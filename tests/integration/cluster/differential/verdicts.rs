//! `dry-run --from-cluster` against server-side dry runs: the verdict, the warnings and the resulting object.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cases::{Case, Cases, kubectl_on};
use super::configurations::configuration;
use super::manifests::{OTHER_KINDS, WORKLOADS};
use super::namespaces::{EMPTY, SITES};
use super::prediction::{Prediction, predict};
use super::{await_earlier_namespaces, controllers, groups, seeded};
use crate::support::api::Api;
use crate::support::api::dry_run::{Reply, User, Verb};
use crate::support::cluster::Cluster;
use crate::support::groups::await_reason;
use crate::support::objects::{Spoil, pod};
use crate::support::{eventually, kubectl};

const CONFIGURATIONS: usize = 9;
const SENDERS_PER_CONFIGURATION: usize = 3;
const CASES_PER_SENDER: usize = 76;
const ADMINISTRATORS: &[&str] = &["system:masters"];

fn senders() -> [User; 5] {
    [
        User::new("alice", ADMINISTRATORS),
        User::new("system:serviceaccount:operators:database", ADMINISTRATORS),
        User::new("system:serviceaccount:kube-system:replicaset-controller", ADMINISTRATORS),
        // A configuration may allow this user, and the next one's group.
        User::new("deploy-bot", ADMINISTRATORS),
        User::new("bob", &["system:masters", "platform"]),
    ]
}

struct Trial {
    case: Case,
    user: User,
    configuration: Value,
    prediction: Prediction,
    reply: Reply,
    /// The kind of the first object that a controller was refused.
    refused_creation: Option<String>,
    differences: Vec<String>,
}

/// Removes the StorageClasses, which no namespace takes with it.
struct StorageClasses;

impl Drop for StorageClasses {
    fn drop(&mut self) {
        kubectl("delete storageclasses --selector test");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn dry_run_predicts_the_api_servers_verdict_warnings_and_object() {
    let cluster = Cluster::installed();
    let _storage_classes = StorageClasses;
    let mut random = seeded();
    let api = Api::through("kubectl");
    await_earlier_namespaces();
    let namespaces: Vec<&str> = SITES.iter().map(|site| site.name).collect();
    for name in namespaces.iter().chain(&EMPTY) {
        cluster.namespace_named(name);
    }
    let mut cases = Cases::store(&cluster, &mut random);
    kubectl_on("apply", SITES.iter().flat_map(|site| site.limit_ranges())).ok();
    kubectl_on("apply", SITES.iter().map(|site| site.namespace())).ok();
    let groups = groups::groups(&mut random);
    kubectl_on("apply", groups.clone()).ok();
    cluster.replace_spec(json!({"level": "Warn", "auditInterval": "0"}));
    for group in &groups {
        await_reason(group, "Active");
    }

    let mut trials = Vec::new();
    let mut senders = senders().into_iter().cycle();
    for _ in 0..CONFIGURATIONS {
        let configuration = configuration(&mut random, &namespaces);
        cluster.replace_spec(configuration.clone());
        let users = senders.by_ref().take(SENDERS_PER_CONFIGURATION);
        let batches = users.map(|user| (user, cases.batch(&mut random, CASES_PER_SENDER))).collect();
        trials.extend(in_parallel(batches, |(user, batch)| try_batch(&api, &configuration, &user, batch)));
    }

    remove_every_mutator(&cluster, &api);
    in_parallel(trials.chunks_mut(CASES_PER_SENDER * CONFIGURATIONS).collect(), |chunk| {
        for trial in chunk.iter_mut().filter(|trial| trial.reply.is_admitted()) {
            trial.differences.extend(check_object(&api, trial).err());
        }
        Vec::<()>::new()
    });

    let failed: Vec<&Trial> = trials.iter().filter(|trial| !trial.differences.is_empty()).collect();
    let examples: Vec<String> = failed.iter().take(20).map(|trial| trial.describe()).collect();
    assert!(failed.is_empty(), "{} of {} cases differ\n\n{}", failed.len(), trials.len(), examples.join("\n\n"));
    assert!(trials.len() >= 2000);
    check_coverage(&trials);
}

fn in_parallel<T: Send, R: Send>(inputs: Vec<T>, work: impl Fn(T) -> Vec<R> + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = inputs.into_iter().map(|input| scope.spawn(|| work(input))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn try_batch(api: &Api, configuration: &Value, user: &User, batch: Vec<Case>) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (prediction, case) in predict(&batch, user).into_iter().zip(batch) {
        let reply = api.dry_run(case.verb, &case.sent, user);
        let mut checks = vec![prediction.check_verdict("", &reply), prediction.check_warnings(&reply)];
        let mut refused_creation = None;
        if reply.is_admitted() {
            for attempt in controllers::attempts(api, &reply.body) {
                checks.push(prediction.check_verdict(&attempt.kind, &attempt.reply));
                if !attempt.reply.is_admitted() {
                    refused_creation = Some(attempt.kind);
                }
            }
        }
        let is_denied = !reply.is_admitted() || refused_creation.is_some();
        if is_denied != (prediction.verdict == "denied") {
            checks.push(Err(format!("the verdict is {}", prediction.verdict)));
        }
        trials.push(Trial {
            case,
            user: user.clone(),
            configuration: configuration.clone(),
            prediction,
            reply,
            refused_creation,
            differences: checks.into_iter().filter_map(Result::err).collect(),
        });
    }
    trials
}

/// After this, the API server adds only its own defaults to an object.
fn remove_every_mutator(cluster: &Cluster, api: &Api) {
    cluster.replace_spec(json!({"level": "Warn", "suspended": true}));
    kubectl("delete limitranges --all-namespaces --selector test").ok();
    for site in &SITES {
        let probe = pod("probe").bare().with(json!({"metadata": {"namespace": site.name}}));
        eventually("the end of the LimitRanges", || {
            let reply = api.dry_run(Verb::Create, &probe, &User::new("alice", ADMINISTRATORS));
            reply.body["spec"]["containers"][0]["resources"] == json!({})
        });
    }
}

/// The predicted patch, and then the API server's defaults, must give what admission gave.
fn check_object(api: &Api, trial: &Trial) -> Result<(), String> {
    let mut patched = trial.case.sent.clone();
    json_patch::patch(&mut patched, &trial.prediction.patch).map_err(|error| format!("the patch fails: {error}"))?;
    let predicted = api.dry_run(trial.case.verb, &patched, &trial.user);
    if !predicted.is_admitted() {
        return Err(format!("the predicted object is refused: {}", predicted.message()));
    }
    let missing = json_patch::diff(&comparable(&predicted.body), &comparable(&trial.reply.body));
    if missing.is_empty() { Ok(()) } else { Err(format!("the predicted object lacks the changes {missing}")) }
}

/// Without what differs between any two requests.
fn comparable(object: &Value) -> Value {
    let mut text = object.to_string().replace(object["metadata"]["uid"].as_str().unwrap(), "uid");
    if let Some(start) = text.find("kube-api-access-") {
        text = text.replace(&text[start..start + "kube-api-access-12345".len()], "kube-api-access");
    }
    let mut metadata = json!({"creationTimestamp": null, "managedFields": null, "resourceVersion": null});
    if object["kind"] == "Job" {
        // A Job with no labels shares these with its template, but only if no webhook has patched it.
        metadata["labels"] = json!({"job-name": null, "batch.kubernetes.io/job-name": null,
            "controller-uid": null, "batch.kubernetes.io/controller-uid": null});
    }
    serde_json::from_str::<Value>(&text).unwrap().with(json!({"metadata": metadata, "status": null}))
}

impl Trial {
    fn describe(&self) -> String {
        let Self { case, user, configuration, differences, .. } = self;
        let title = format!("{:?} {} {}/{} as {}", case.verb, case.kind(), case.namespace(), case.name(), user.name);
        format!(
            "{title}\n{}\nmanifest: {}\nsent: {}\nconfiguration: {configuration}",
            differences.join("\n"),
            case.manifest,
            case.sent
        )
    }

    /// What this case has shown, for counting.
    fn features(&self) -> Vec<String> {
        let Self { case, user, prediction, reply, .. } = self;
        let mut outcomes = Vec::new();
        if !reply.is_admitted() {
            outcomes.push("denied");
        } else {
            outcomes.push(if prediction.with_action("warn", "").is_empty() { "allowed" } else { "warned" });
            if !prediction.patch.is_empty() {
                outcomes.push("mutated");
            }
        }
        let mut features = vec![format!("{:?} {}", case.verb, case.kind()), format!("verdict {}", prediction.verdict)];
        for outcome in outcomes {
            features.extend([format!("{:?} {outcome}", case.verb), format!("{} {outcome}", user.name)]);
        }
        if !case.manifest["metadata"]["ownerReferences"].is_null() {
            features.push(format!("{} with an owner", user.name));
        }
        features.extend(self.refused_creation.iter().map(|kind| format!("a controller's {kind} denied")));
        for finding in &prediction.findings {
            let rule = match &finding.rule {
                _ if finding.is_group() => "group",
                rule if rule.starts_with("pss-") => "pss",
                rule => rule,
            };
            features.extend([format!("{} {rule}", finding.action), finding.action.clone(), rule.into()]);
        }
        features.sort();
        features.dedup();
        features
    }
}

/// Agreement means little unless every kind of case, and every outcome, has come up.
fn check_coverage(trials: &[Trial]) {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for feature in trials.iter().flat_map(Trial::features) {
        *counts.entry(feature).or_default() += 1;
    }
    let mut wanted: Vec<String> = Vec::new();
    for verb in ["Create", "Update"] {
        wanted.extend(WORKLOADS.iter().chain(&OTHER_KINDS).map(|kind| format!("{verb} {kind}")));
    }
    let senders = senders().map(|user| user.name);
    for subject in senders.iter().map(String::as_str).chain(["Create", "Update"]) {
        wanted.extend(["denied", "warned", "mutated", "allowed"].map(|outcome| format!("{subject} {outcome}")));
    }
    wanted.extend(senders.iter().map(|name| format!("{name} with an owner")));
    wanted.extend(
        ["Pod", "ReplicaSet", "Job", "PersistentVolumeClaim"].map(|kind| format!("a controller's {kind} denied")),
    );
    for rule in ["probes", "latest-tag", "allowed-images", "reserved-labels", "pss", "pod-security-admission"] {
        wanted.extend([format!("deny {rule}"), format!("warn {rule}")]);
    }
    let others = [
        "resource-requests",
        "anti-affinity",
        "unique-selectors",
        "csi-storage-class",
        "node-edits",
        "reserved-taints",
        "deny limit-range",
        "deny group",
        "audit group",
        "exempt",
        "verdict excluded",
    ];
    wanted.extend(others.map(String::from));
    wanted.retain(|feature| counts.get(feature).is_none_or(|count| *count < 5));
    assert!(wanted.is_empty(), "these came up fewer than 5 times: {wanted:#?}\n{counts:#?}");
}
