//! Reads a Node's taints and its `kubernetes.azure.com/mode` label.

use admission::Sender;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::edit::Edit;
use model::kind::Kind;
use model::path::FieldPath;

use crate::{MutatorOutput, RuleInput, Safeguard};

const KEY: &str = "CriticalAddonsOnly";

macro_rules! example {
    ($key:literal) => {
        concat!(
            "apiVersion: v1\nkind: Node\nmetadata: {name: worker-1}\nspec:\n  taints: [{key: ",
            $key,
            ", effect: NoSchedule}]\n"
        )
    };
}

static RULE: Rule = Rule {
    name: "reserved-taints",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Kind(Kind::Node)],
    summary: "Only the system pool has the CriticalAddonsOnly taint",
    reason: "The taint keeps applications off the nodes of the cluster's own components. On any other node it \
             turns away every Pod that does not tolerate it. At Enforce it is removed from the request.",
    remedy: "Use a taint key of your own.",
    bad: example!("CriticalAddonsOnly"),
    good: example!("dedicated"),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check).with_mutator(mutate);

/// The paths of the reserved taints that this request adds.
fn added<'a>(input: &RuleInput<'_, 'a>) -> Vec<FieldPath<'a>> {
    // Changing a stored one adds nothing, and removing it from that request would take it off the Node.
    let is_stored = input.old.is_some_and(|old| old.taints().iter().any(|taint| taint.key == KEY));
    let is_reserved_here = match input.object.metadata.labels.get("kubernetes.azure.com/mode") {
        Some("system") => false,
        Some("user") => true,
        // Outside AKS, kubelets and installers put this taint on control-plane nodes. On a stored Node it may be theirs.
        _ => input.sender == Sender::Person,
    };
    if is_stored || !is_reserved_here {
        return Vec::new();
    }
    let reserved = input.object.taints().iter().enumerate().filter(|(_, taint)| taint.key == KEY);
    reserved.map(|(index, _)| FieldPath::of(&["spec", "taints"]).index(index)).collect()
}

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let message = "Taint with key CriticalAddonsOnly is reserved for the system pool only";
    findings.extend(added(input).into_iter().map(|path| Finding::new(&RULE, path, message.into())));
}

/// Takes the taint out of a request that would be denied for it.
fn mutate<'a>(input: &RuleInput<'_, 'a>, output: &mut MutatorOutput<'_, 'a>) {
    let paths = added(input);
    if !paths.is_empty() {
        output.announce_overwrite("Removed the taint CriticalAddonsOnly, which is reserved for the system pool".into());
    }
    for path in paths {
        output.edit(Edit::remove(path));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Case, node};

    #[test]
    fn it_depends_on_the_pool_and_the_sender() {
        let taint = "{key: CriticalAddonsOnly, effect: NoSchedule}";
        let count =
            |labels: &str, user: &str| Case::new(&node(labels, taint)).by(user).messages("reserved-taints").len();
        assert_eq!(count("", "alice"), 1);
        assert_eq!(count("kubernetes.azure.com/mode: system", "alice"), 0);
        assert_eq!(count("", "system:node:a"), 0);
        assert_eq!(count("kubernetes.azure.com/mode: user", "system:node:a"), 1);
        assert!(
            Case::new(&node("", taint))
                .replacing(&node("", "{key: CriticalAddonsOnly, value: old}"))
                .messages("reserved-taints")
                .is_empty()
        );
    }

    #[test]
    fn a_stored_node_fails_only_where_no_sender_could_have_added_the_taint() {
        let taint = "{key: CriticalAddonsOnly, effect: NoSchedule}";
        assert!(Case::new(&node("", taint)).stored().messages("reserved-taints").is_empty());
        assert_eq!(
            Case::new(&node("kubernetes.azure.com/mode: user", taint)).stored().messages("reserved-taints").len(),
            1
        );
    }

    #[test]
    fn only_the_reserved_taint_goes() {
        let kept = "{key: a, effect: NoSchedule}";
        let sent = node("", &format!("{{key: CriticalAddonsOnly, effect: NoSchedule}}, {kept}"));
        let outcome = Case::new(&sent).replacing(&node("", kept)).run();
        assert_eq!(outcome.object["spec"]["taints"], json!([{"key": "a", "effect": "NoSchedule"}]));
        assert!(outcome.findings.is_empty());
    }
}
