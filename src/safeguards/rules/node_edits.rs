//! Compares a Node's labels and taints with the stored ones.

use std::collections::HashSet;

use admission::Sender;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::kind::Kind;
use model::object::{Body, Object};
use model::path::FieldPath;

use super::reserved_labels::is_reserved;
use crate::{RuleInput, Safeguard};

static RULE: Rule = Rule {
    name: "node-edits",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Kind(Kind::Node)],
    summary: "People do not label or taint single Nodes",
    reason: "A label or taint on one Node is lost when an upgrade or the autoscaler replaces it. Cordon, drain, \
             annotations and keys under node.kubernetes.io/ or node-role.kubernetes.io/ pass, and kubelets, \
             autoscalers and operators are never stopped. Nor is any edit to a Node that still has a start-up taint.",
    remedy: "Set the label or taint on the node pool, or wherever the nodes are defined, so that new nodes get it.",
    bad: "apiVersion: v1\nkind: Node\nmetadata:\n  name: worker-1\n  labels: {disk: ssd}\n",
    good: "apiVersion: v1\nkind: Node\nmetadata:\n  name: worker-1\nspec: {unschedulable: true}\n",
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if input.sender != Sender::Person || input.old.is_some_and(is_starting_up) {
        return;
    }
    let Some(path) = changed_label(input.object, input.old).or_else(|| changed_taint(input.object, input.old)) else {
        return;
    };
    let advice = if is_azure(input.old.unwrap_or(input.object)) {
        "Please use Azure CLI to taint/label node pools instead"
    } else {
        "Please taint/label node pools instead"
    };
    let message = format!("Tainting or labeling individual nodes is not recommended. {advice}");
    findings.push(Finding::new(&RULE, path, message));
}

fn is_guarded(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    // Cluster API keeps its keys current with the administrator's own credentials.
    let is_cluster_api = domain == "cluster.x-k8s.io" || domain.ends_with(".cluster.x-k8s.io");
    let is_free = matches!(domain, "node.kubernetes.io" | "node-role.kubernetes.io") || is_cluster_api;
    !is_free || key == "node.cluster.x-k8s.io/uninitialized"
}

/// Whoever provisions a Node labels it and then lifts its start-up taint, often under a person's name.
fn is_starting_up(node: &Object) -> bool {
    const WORDS: [&str; 6] = ["uninitialized", "unregistered", "not-ready", "notready", "startup", "ignore-taint"];
    // Anyone may add a taint that is not guarded, so such a one proves nothing.
    node.taints().iter().any(|taint| is_guarded(taint.key) && WORDS.iter().any(|word| taint.key.contains(word)))
}

fn changed_label<'a>(node: &Object<'a>, old: Option<&Object<'a>>) -> Option<FieldPath<'a>> {
    let guarded = |node: &Object<'a>| -> HashSet<(&'a str, &'a str)> {
        node.metadata.labels.iter().filter(|(key, _)| is_guarded(key)).collect()
    };
    let (key, _) = *guarded(node).symmetric_difference(&old.map(guarded).unwrap_or_default()).min()?;
    Some(FieldPath::of(&["metadata", "labels", key]))
}

fn changed_taint<'a>(node: &Object<'a>, old: Option<&Object<'a>>) -> Option<FieldPath<'a>> {
    let guarded = |node: &Object<'a>| -> HashSet<[&'a str; 3]> {
        node.taints()
            .iter()
            .filter(|taint| is_guarded(taint.key))
            .map(|taint| [taint.key, taint.value, taint.effect])
            .collect()
    };
    (guarded(node) != old.map(guarded).unwrap_or_default()).then(|| FieldPath::of(&["spec", "taints"]))
}

fn is_azure(node: &Object) -> bool {
    matches!(&node.body, Body::Node(spec) if spec.provider_id.starts_with("azure://"))
        || node.metadata.labels.iter().any(|(key, _)| is_reserved(key))
}

#[cfg(test)]
mod tests {
    use crate::testing::{Case, node};

    #[test]
    fn adding_changing_and_removing_all_violate() {
        let stored = node("a: b", "{key: t, effect: NoSchedule}");
        for edited in [
            node("a: b, c: d", "{key: t, effect: NoSchedule}"),
            node("a: x", "{key: t, effect: NoSchedule}"),
            node("", "{key: t, effect: NoSchedule}"),
            node("a: b", "{key: t, effect: NoExecute}"),
            node("a: b", ""),
        ] {
            assert_eq!(
                Case::new(&edited).replacing(&stored).messages("node-edits"),
                ["Tainting or labeling individual nodes is not recommended. Please taint/label node pools instead"]
            );
            for user in ["system:node:a", "system:serviceaccount:a:b", "eks:node-manager"] {
                assert!(Case::new(&edited).replacing(&stored).by(user).messages("node-edits").is_empty());
            }
        }
    }

    #[test]
    fn a_node_that_is_starting_up_can_be_prepared_by_anyone() {
        let taint = |key: &str| format!("{{key: {key}, effect: NoSchedule}}");
        let edits =
            |old: &str, new: &str| Case::new(new).replacing(old).by("kubernetes-admin").messages("node-edits").len();
        for key in
            ["node.cluster.x-k8s.io/uninitialized", "node.cilium.io/agent-not-ready", "karpenter.sh/unregistered"]
        {
            assert_eq!(edits(&node("", &taint(key)), &node("pool: a", "")), 0, "{key}");
            assert_eq!(edits(&node("", ""), &node("", &taint(key))), 1, "{key}");
        }
        assert_eq!(edits(&node("", &taint("node.kubernetes.io/not-ready")), &node("pool: a", "")), 1);
        assert_eq!(edits(&node("", ""), &node("", &taint("node.cluster.x-k8s.io/outdated-revision"))), 0);
    }

    #[test]
    fn platforms_pass_and_the_administrator_of_k3s_is_a_person() {
        let edits =
            |user: &str| Case::new(&node("a: b", "")).replacing(&node("", "")).by(user).messages("node-edits").len();
        assert_eq!(["hcpService", "talos:admin", "system:admin"].map(edits), [0, 0, 1]);
    }

    #[test]
    fn kubernetes_own_keys_pass_and_azure_is_named_only_on_azure() {
        let stored = node("kubernetes.azure.com/mode: user", "");
        let cordoned = node(
            "kubernetes.azure.com/mode: user, node-role.kubernetes.io/worker: ''",
            "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}",
        );
        assert!(Case::new(&cordoned).replacing(&stored).messages("node-edits").is_empty());
        assert_eq!(
            Case::new(&node("", "")).replacing(&stored).messages("node-edits"),
            ["Tainting or labeling individual nodes is not recommended. Please use Azure CLI to taint/label node \
              pools instead"]
        );
    }
}
