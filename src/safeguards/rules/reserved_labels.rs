//! Reads the labels of a workload, its template, a Service or a Node.

use std::collections::HashSet;

use admission::Sender;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::kind::Kind;
use model::path::FieldPath;

use crate::{RuleInput, Safeguard};

static RULE: Rule = Rule {
    name: "reserved-labels",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Workloads, Target::Kind(Kind::Service), Target::Kind(Kind::Node)],
    summary: "Labels under kubernetes.azure.com are left to AKS",
    reason: "AKS tells its own components and node pools by these labels. On anything else they make the platform \
             manage, skip or remove what is not its own.",
    remedy: "Remove the label, or move it under a prefix of your own.",
    bad: "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  labels: {kubernetes.azure.com/team: shop}\n",
    good: "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  labels: {example.com/team: shop}\n",
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

pub fn is_reserved(key: &str) -> bool {
    key.strip_prefix("kubernetes.azure.com").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let object = input.object;
    let may_set = match object.kind {
        Kind::Node => input.sender != Sender::Person,
        _ => matches!(input.sender, Sender::Controller | Sender::KubeSystem | Sender::Kubelet | Sender::Allowed),
    };
    if may_set {
        return;
    }
    // Every AKS Node has a dozen of these, and cordoning one should not recite them.
    let stored: HashSet<(&str, &str)> = match input.old {
        Some(old) if object.kind == Kind::Node => old.metadata.labels.iter().collect(),
        _ => HashSet::new(),
    };
    for (key, value) in object.metadata.labels.iter() {
        if is_reserved(key) && !stored.contains(&(key, value)) {
            findings.push(finding(FieldPath::of(&["metadata", "labels", key]), value));
        }
    }
    if let Some(template) = object.pod().filter(|pod| pod.is_template()) {
        for (key, value) in template.metadata.labels.iter().filter(|(key, _)| is_reserved(key)) {
            findings.push(finding(template.path(&["metadata", "labels", key]), value));
        }
    }
}

fn finding<'a>(label: FieldPath<'a>, value: &'a str) -> Finding<'a> {
    let message = format!("Label {} is reserved for AKS use only", label.last_key());
    Finding::new(&RULE, label, message).with_value(value)
}

#[cfg(test)]
mod tests {
    use crate::testing::{Case, deployment, node};

    #[test]
    fn the_prefix_ends_at_a_slash() {
        let labels = "labels: {kubernetes.azure.com: a, kubernetes.azure.com/b: c, kubernetes.azure.community: d}";
        let workload = deployment("").replace("labels: {app: web}", labels);
        let expected = ["kubernetes.azure.com", "kubernetes.azure.com/b"]
            .map(|key| format!("Label {key} is reserved for AKS use only"));
        assert_eq!(Case::new(&workload).messages("reserved-labels"), expected);
        assert_eq!(Case::new(&workload).by("system:serviceaccount:ci:deployer").messages("reserved-labels"), expected);
        assert!(Case::new(&workload).by("aksService").messages("reserved-labels").is_empty());
    }

    #[test]
    fn on_a_node_only_people_are_stopped() {
        let labelled = node("kubernetes.azure.com/mode: user", "");
        assert_eq!(Case::new(&labelled).messages("reserved-labels").len(), 1);
        assert!(
            Case::new(&labelled).by("system:serviceaccount:karpenter:karpenter").messages("reserved-labels").is_empty()
        );
        assert!(Case::new(&labelled).replacing(&labelled).messages("reserved-labels").is_empty());
    }
}
