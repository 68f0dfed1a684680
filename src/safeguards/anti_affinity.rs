//! Reads `spec.replicas`, and the template's `affinity.podAntiAffinity` and `topologySpreadConstraints`.

use super::{Input, Safeguard};
use crate::model::finding::Finding;
use crate::model::object::Body;
use crate::model::path::FieldPath;
use crate::model::rule::{Explanation, Rule};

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

pub static RULE: Safeguard = Safeguard {
    explanation: Explanation {
        rule: Rule::AntiAffinity,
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
    },
    check,
};

fn check<'a>(input: &Input<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Body::Workload { pod, replicas } = &input.object.body else { return };
    if *replicas > 1 && !pod.is_spread() {
        let message = format!(
            "{} with {replicas} replicas should have either podAntiAffinity or topologySpreadConstraints set to avoid \
             disruptions due to nodes crashing",
            input.object.kind_name
        );
        findings.push(Finding::new(&RULE.explanation, FieldPath::of(&["spec", "replicas"]), message));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{deployment, messages};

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
}
