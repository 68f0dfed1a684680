//! Policy groups for tests to apply.

use serde_json::{Value, json};

use super::objects::Spoil;
use super::run::piped;
use super::{Run, data, eventually, kubectl};

pub fn native(name: &str, settings: Value) -> Value {
    json!({"module": format!("ghcr.io/kubewarden/policies/{name}:v1"), "settings": settings})
}

/// Accepts an object that has this label.
pub fn labelled(key: &str) -> Value {
    native("safe-labels", json!({"mandatory_labels": [key]}))
}

pub fn signed(entry: Value) -> Value {
    native(
        "verify-image-signatures",
        json!({"modifyImagesWithDigest": false, "signatures": [entry.with(json!({"image": "*"}))]}),
    )
}

/// For Pods.
pub fn group(name: &str, expression: &str, policies: Value) -> Value {
    json!({"apiVersion": "policies.kubewarden.io/v1", "kind": "ClusterAdmissionPolicyGroup", "metadata": {"name": name}, "spec": {
        "policies": policies, "expression": expression, "message": format!("{name} says no")}})
    .on("", "pods")
}

pub fn alone(name: &str, member: Value) -> Value {
    group(name, "it()", json!({"it": member}))
}

pub trait GroupSpoil: Spoil {
    fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    fn on(self, api_group: &str, resource: &str) -> Self {
        let rule = json!({"apiGroups": [api_group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]});
        self.spec(json!({"rules": [rule]}))
    }

    fn for_tenant(self, namespace: impl ToString) -> Self {
        self.with(json!({"kind": "AdmissionPolicyGroup", "metadata": {"namespace": namespace.to_string()}}))
    }

    /// Only for objects with the label `app` that [`super::objects::pod`] gives.
    fn for_app(self, app: &str) -> Self {
        self.spec(json!({"objectSelector": {"matchLabels": {"app": app}}}))
    }
}

impl GroupSpoil for Value {}

pub fn apply(group: &Value) -> Run {
    piped("kubectl apply -f -", group.to_string())
}

/// Waits until the status is about the latest edit and has this reason, and returns its message.
#[track_caller]
pub fn await_reason(group: &Value, reason: &str) -> String {
    let mut message = String::new();
    eventually(&format!("{} being {reason}", group["metadata"]["name"]), || {
        let stored = piped("kubectl get -o json -f -", group.to_string()).ok().objects().remove(0);
        let condition = &stored["status"]["conditions"][0];
        message = condition["message"].as_str().unwrap_or_default().into();
        condition["reason"] == reason && condition["observedGeneration"] == stored["metadata"]["generation"]
    });
    message
}

#[track_caller]
pub fn activate(groups: &[&Value]) {
    groups.iter().for_each(|group| _ = apply(group).ok());
    groups.iter().for_each(|group| _ = await_reason(group, "Active"));
}

pub fn entry_names() -> String {
    kubectl("get validatingwebhookconfiguration kubectl-safeguards-groups --ignore-not-found -o jsonpath={.webhooks[*].name}").ok().out
}

/// The causes in a refusal, as `kubectl -v4` shows them.
pub fn causes_shown(refusal: &Run) -> Value {
    let shown = refusal
        .err
        .split_once("server response object: ")
        .unwrap_or_else(|| panic!("{refusal}"))
        .1
        .trim_start_matches("%s");
    let status: Value = serde_json::Deserializer::from_str(shown).into_iter().next().unwrap().unwrap();
    assert_eq!(status[0]["code"], 400);
    status[0]["details"]["causes"].clone()
}

pub fn group_finding(result: &Value) -> Option<&Value> {
    result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["rule"].as_str().unwrap().starts_with("group/"))
}

/// What the first member says against the last object of a `dry-run`; "" where it accepts.
#[track_caller]
pub fn objection_in(run: Run) -> String {
    assert!(run.code < 2, "{run}");
    let last = run.results().pop().unwrap();
    group_finding(&last).map_or("", |finding| finding["causes"][0]["message"].as_str().unwrap()).into()
}

/// An example from Kubewarden's page on groups, whose saved text has lost its indentation. Each digit is a line's depth.
pub fn kubewarden_example(name: &str, depths: &str) -> String {
    let page = std::fs::read_to_string(data("../background").join("kubewarden-policy-groups.fr.txt")).unwrap();
    let lines: Vec<&str> = page.lines().collect();
    let start = lines.iter().position(|line| *line == format!("name: {name}")).unwrap() - 3;
    let indented = depths.chars().filter_map(|digit| digit.to_digit(10)).zip(&lines[start..]);
    let text: String = indented.map(|(depth, line)| format!("{}{line}\n", "  ".repeat(depth as usize))).collect();
    // The next heading is joined to the last line.
    text[..=text.rfind('"').unwrap()].to_owned() + "\n"
}
