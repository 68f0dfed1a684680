//! Gives a workload that says nothing about placement a preference for separate nodes.

use bumpalo::Bump;

use super::{Mutation, Notice};
use crate::model::edit::Edit;
use crate::model::node::{Node, Value};
use crate::model::rule::Rule;
use crate::model::view::StringMap;
use crate::safeguards::Input;

const FALLBACK_LABEL: &str = "default-antiaffinity-applabel";
const TOPOLOGY_KEY: &str = "kubernetes.io/hostname";

pub fn mutate<'a>(input: &Input<'_, 'a>, arena: &'a Bump, mutation: &mut Mutation<'a>) {
    let object = input.object;
    let Some(pod) = object.pod().filter(|pod| object.kind.has_replicas() && !pod.is_spread()) else { return };
    let is_managed = |labels: StringMap| labels.get("kubernetes.azure.com/managedby") == Some("aks");
    if is_managed(object.metadata.labels) || is_managed(pod.metadata.labels) {
        return;
    }
    let existing = |key: &'static str| Some((key, pod.metadata.labels.get(key)?));
    let (key, value) = match ["app", "app.kubernetes.io/name", FALLBACK_LABEL].into_iter().find_map(existing) {
        Some(label) => label,
        None => {
            let Some(value) = label_value(object.metadata.name, arena) else { return };
            mutation.edits.push(Edit::set(pod.path(&["metadata", "labels", FALLBACK_LABEL]), Node::text(value)));
            (FALLBACK_LABEL, value)
        }
    };

    let selector = ("labelSelector", Node::map(arena, [("matchLabels", Node::map(arena, [(key, Node::text(value))]))]));
    let topology = ("topologyKey", Node::text(TOPOLOGY_KEY));
    let term = [("weight", Value::Int(100).into()), ("podAffinityTerm", Node::map(arena, [topology, selector]))];
    let constraint =
        [("maxSkew", Value::Int(1).into()), topology, ("whenUnsatisfiable", Node::text("ScheduleAnyway")), selector];
    let preferred =
        pod.path(&["spec", "affinity", "podAntiAffinity", "preferredDuringSchedulingIgnoredDuringExecution"]);
    mutation.edits.extend([
        Edit::set(preferred, Node::list_of(arena, Node::map(arena, term))),
        Edit::set(pod.path(&["spec", "topologySpreadConstraints"]), Node::list_of(arena, Node::map(arena, constraint))),
    ]);
    let message =
        format!("Added a preferred podAntiAffinity and topologySpreadConstraints for the label {key}={value}");
    mutation.notices.push(Notice { rule: Rule::AntiAffinity, message, overwrites: false });
}

/// A name can be 253 characters long, and a label value only 63.
fn label_value<'a>(name: &str, arena: &'a Bump) -> Option<&'a str> {
    let valid = |c: char| if c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.') { c } else { '-' };
    let value: String = name.chars().map(valid).take(63).collect();
    let value = value.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    (!value.is_empty()).then(|| &*arena.alloc_str(value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Case, deployment};

    #[test]
    fn it_adds_both_preferences_and_keeps_other_affinity() {
        let stored = Case::new(&deployment("affinity: {nodeAffinity: {future: 1}}")).run().object;
        let selector = json!({"matchLabels": {"app": "web"}});
        assert_eq!(
            stored["spec"]["template"]["spec"],
            json!({
                "affinity": {"nodeAffinity": {"future": 1}, "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": {
                        "topologyKey": "kubernetes.io/hostname", "labelSelector": selector}}]}},
                "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
                    "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}]})
        );
    }

    #[test]
    fn with_no_app_label_the_name_becomes_a_valid_one() {
        let unlabelled = deployment("").replace("labels: {app: web}", "labels: {tier: a}");
        let long_name = format!("name: {}.b", "a".repeat(62));
        let stored = Case::new(&unlabelled.replace("name: web", &long_name)).run().object;
        assert_eq!(
            stored["spec"]["template"]["metadata"]["labels"],
            json!({"tier": "a", "default-antiaffinity-applabel": "a".repeat(62)})
        );
        assert!(Case::new(&unlabelled.replace("name: web", "generateName: web-")).run().notices.is_empty());
    }

    #[test]
    fn it_leaves_alone_what_has_its_own_placement() {
        assert!(Case::new(&deployment("topologySpreadConstraints: [{maxSkew: 2}]")).run().notices.is_empty());
        let managed = deployment("").replace("name: web", "name: web, labels: {kubernetes.azure.com/managedby: aks}");
        assert!(Case::new(&managed).run().notices.is_empty());
    }
}
