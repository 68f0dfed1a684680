//! Reads a Node's taints and its `kubernetes.azure.com/mode` label.

use super::{Input, Safeguard};
use crate::config::Sender;
use crate::model::finding::Finding;
use crate::model::path::FieldPath;
use crate::model::rule::{Explanation, Rule};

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

pub static RULE: Safeguard = Safeguard {
    explanation: Explanation {
        rule: Rule::ReservedTaints,
        summary: "Only the system pool has the CriticalAddonsOnly taint",
        reason: "The taint keeps applications off the nodes of the cluster's own components. On any other node it \
                 turns away every Pod that does not tolerate it. At Enforce it is removed from the request.",
        remedy: "Use a taint key of your own.",
        bad: example!("CriticalAddonsOnly"),
        good: example!("dedicated"),
    },
    check,
};

/// The paths of the reserved taints that this request adds.
pub fn added<'a>(input: &Input<'_, 'a>) -> Vec<FieldPath<'a>> {
    let taints = input.object.taints().iter().enumerate().filter(|(_, taint)| taint.key == KEY);
    // Changing a stored one adds nothing, and removing it from that request would take it off the Node.
    let is_stored = input.old.is_some_and(|old| old.taints().iter().any(|taint| taint.key == KEY));
    let is_reserved_here = || match input.object.metadata.labels.get("kubernetes.azure.com/mode") {
        Some("system") => false,
        Some("user") => true,
        // Outside AKS, kubelets and installers put this taint on control-plane nodes.
        _ => matches!(input.sender, Sender::Person | Sender::Unknown),
    };
    taints
        .filter(|_| is_reserved_here() && !is_stored)
        .map(|(index, _)| FieldPath::of(&["spec", "taints"]).index(index))
        .collect()
}

fn check<'a>(input: &Input<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let message = "Taint with key CriticalAddonsOnly is reserved for the system pool only";
    findings.extend(added(input).into_iter().map(|path| Finding::new(&RULE.explanation, path, message.into())));
}

#[cfg(test)]
mod tests {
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
}
