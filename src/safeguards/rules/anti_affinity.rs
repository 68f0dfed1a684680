//! Reads `spec.replicas`, and the template's `affinity.podAntiAffinity` and `topologySpreadConstraints`.

use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use bumpalo::Bump;
use model::edit::Edit;
use model::kind::Kind;
use model::node::{Node, Value};
use model::object::Body;
use model::path::FieldPath;
use model::view::StringMap;

use crate::{MutatorOutput, RuleInput, Safeguard};

macro_rules! example {
    ($rest:literal) => {
        concat!(
            "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: \"nginx:1.27\"}]
",
            $rest
        )
    };
}

static RULE: Rule = Rule {
    name: "anti-affinity",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[
        Target::Kind(Kind::Deployment),
        Target::Kind(Kind::StatefulSet),
        Target::Kind(Kind::ReplicaSet),
        Target::Kind(Kind::ReplicationController),
    ],
    summary: "Workloads with several replicas spread them over nodes",
    reason: "Replicas that share a node fail together. At Enforce, a workload that says nothing about placement \
             gets a preference for separate nodes, which never blocks scheduling.",
    remedy: "Add topologySpreadConstraints or affinity.podAntiAffinity to the Pod template.",
    bad: example!(""),
    good: example!(
        "      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: web}}
"
    ),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check).with_mutator(mutate);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Body::Workload { pod, replicas } = &input.object.body else { return };
    if *replicas > 1 && !pod.is_spread() {
        let message = format!(
            "{} with {replicas} replicas should have either podAntiAffinity or topologySpreadConstraints set to avoid \
             disruptions due to nodes crashing",
            input.object.kind_name
        );
        findings.push(Finding::new(&RULE, FieldPath::of(&["spec", "replicas"]), message));
    }
}

const FALLBACK_LABEL: &str = "default-antiaffinity-applabel";
const HOSTNAME_KEY: &str = "kubernetes.io/hostname";
const ZONE_KEY: &str = "topology.kubernetes.io/zone";

/// Gives a workload that says nothing about placement a preference for separate nodes.
fn mutate<'a>(input: &RuleInput<'_, 'a>, output: &mut MutatorOutput<'_, 'a>) {
    let object = input.object;
    let arena = output.arena;
    let Some(pod) = object.pod().filter(|pod| !pod.is_spread()) else { return };
    let is_managed = |labels: StringMap| labels.get("kubernetes.azure.com/managedby") == Some("aks");
    if is_managed(object.metadata.labels) || is_managed(pod.metadata.labels) {
        return;
    }
    let existing = |key: &'static str| Some((key, pod.metadata.labels.get(key)?));
    let (key, value) = match ["app", "app.kubernetes.io/name", FALLBACK_LABEL].into_iter().find_map(existing) {
        Some(label) => label,
        None => {
            let Some(value) = label_value(object.name(), arena) else { return };
            output.edit(Edit::set(pod.path(&["metadata", "labels", FALLBACK_LABEL]), Node::text(value)));
            (FALLBACK_LABEL, value)
        }
    };

    let selector = ("labelSelector", Node::map(arena, [("matchLabels", Node::map(arena, [(key, Node::text(value))]))]));
    let term = Node::map(arena, [("topologyKey", Node::text(HOSTNAME_KEY)), selector]);
    let preference = Node::map(arena, [("weight", Value::Int(100).into()), ("podAffinityTerm", term)]);
    let preferred =
        pod.path(&["spec", "affinity", "podAntiAffinity", "preferredDuringSchedulingIgnoredDuringExecution"]);
    output.edit(Edit::set(preferred, Node::list_of(arena, preference)));

    // Any constraint turns off the scheduler's default ones, so the one for zones is written out with its default skew.
    let constraints = [(HOSTNAME_KEY, 1), (ZONE_KEY, 5)].map(|(key, max_skew)| {
        let when = ("whenUnsatisfiable", Node::text("ScheduleAnyway"));
        Node::map(arena, [("maxSkew", Value::Int(max_skew).into()), ("topologyKey", Node::text(key)), when, selector])
    });
    let constraints = Value::List(arena.alloc(constraints)).into();
    output.edit(Edit::set(pod.path(&["spec", "topologySpreadConstraints"]), constraints));
    let message =
        format!("Added a preferred podAntiAffinity and topologySpreadConstraints for the label {key}={value}");
    output.announce(message);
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

    use crate::testing::{Case, deployment, messages};

    #[test]
    fn empty_lists_and_maps_count_as_none() {
        let workload = deployment("affinity: {podAntiAffinity: {}}, topologySpreadConstraints: []");
        assert!(messages("anti-affinity", &workload).is_empty());
        assert_eq!(
            messages("anti-affinity", &workload.replace("replicas: 1", "replicas: 2")),
            ["Deployment with 2 replicas should have either podAntiAffinity or topologySpreadConstraints set to \
              avoid disruptions due to nodes crashing"]
        );
    }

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
                    "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector},
                    {"maxSkew": 5, "topologyKey": "topology.kubernetes.io/zone",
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
        let generated = Case::new(&unlabelled.replace("name: web", "generateName: web-")).run().object;
        assert_eq!(generated["spec"]["template"]["metadata"]["labels"]["default-antiaffinity-applabel"], "web");
    }

    #[test]
    fn it_leaves_alone_what_has_its_own_placement() {
        assert!(Case::new(&deployment("topologySpreadConstraints: [{maxSkew: 2}]")).run().mutations.is_empty());
        let managed = deployment("").replace("name: web", "name: web, labels: {kubernetes.azure.com/managedby: aks}");
        assert!(Case::new(&managed).run().mutations.is_empty());
    }

    #[test]
    fn the_new_label_stays_out_of_a_defaulted_selector() {
        let controller = "{apiVersion: v1, kind: ReplicationController, metadata: {name: web},
                           spec: {template: {metadata: {labels: {tier: a}}, spec: {}}}}";
        let stored = Case::new(controller).run().object;
        assert_eq!(stored["spec"]["template"]["metadata"]["labels"]["default-antiaffinity-applabel"], "web");
        assert_eq!(stored["spec"]["selector"], json!({"tier": "a"}));
        assert_eq!(stored["metadata"]["labels"], json!({"tier": "a"}));
    }
}
