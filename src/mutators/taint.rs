//! Takes the `CriticalAddonsOnly` taint out of a request that `reserved-taints` would deny.

use super::{Mutation, Notice};
use crate::model::edit::Edit;
use crate::model::rule::Rule;
use crate::safeguards::{Input, reserved_taints};

pub fn mutate<'a>(input: &Input<'_, 'a>, mutation: &mut Mutation<'a>) {
    let paths = reserved_taints::added(input);
    if !paths.is_empty() {
        let message = "Removed the taint CriticalAddonsOnly, which is reserved for the system pool".into();
        mutation.notices.push(Notice { rule: Rule::ReservedTaints, message, overwrites: true });
        mutation.edits.extend(paths.into_iter().map(Edit::remove));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Case, node};

    #[test]
    fn only_the_reserved_taint_goes() {
        let kept = "{key: a, effect: NoSchedule}";
        let sent = node("", &format!("{{key: CriticalAddonsOnly, effect: NoSchedule}}, {kept}"));
        let outcome = Case::new(&sent).replacing(&node("", kept)).run();
        assert_eq!(outcome.object["spec"]["taints"], json!([{"key": "a", "effect": "NoSchedule"}]));
        assert!(outcome.findings.is_empty());
    }
}
