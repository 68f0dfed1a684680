//! Reads a Service's `selector` and `ports`, and those of the other Services in its namespace.

use admission::Question;
use admission::finding::{Action, Finding};
use admission::rule::{Category, Rule, Severity, Target};
use model::kind::Kind;
use model::object::Body;
use model::path::FieldPath;
use model::service::ServiceSpec;

use crate::{RuleInput, Safeguard};

macro_rules! example {
    ($second_selector:literal) => {
        concat!(
            "apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {selector: ",
            $second_selector,
            ", ports: [{port: 80}]}\n"
        )
    };
}

static RULE: Rule = Rule {
    name: "unique-selectors",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Kind(Kind::Service)],
    summary: "No two Services send traffic to the same Pods and port",
    reason: "Two Services with one selector and one target port are usually a copy that nobody edited, so one of \
             them reaches the wrong application. Headless and ExternalName Services, and those that Argo Rollouts \
             manages, never clash. Where Argo Rollouts is installed, Services that select no other workload are only \
             warned about.",
    remedy: "Change the selector or the targetPort, or use the other Service.",
    bad: example!("{app: web}"),
    good: example!("{app: api}"),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Body::Service(spec) = &input.object.body else { return };
    let Some(routes) = spec.routes(input.namespace) else { return };
    let others: Vec<String> = {
        let state = input.environment.cluster_state();
        state.services.clashes(input.object.name(), &routes).into_iter().map(String::from).collect()
    };
    if others.is_empty() {
        return;
    }
    let action = if may_be_for_rollout(spec, input) { Action::Warn } else { Action::Deny };
    for other in others {
        let message =
            format!("same selector as service {other} in namespace {} with overlapping ports", input.namespace);
        let finding = Finding::new(&RULE, FieldPath::of(&["spec", "selector"]), message);
        findings.push(Finding { action, ..finding.with_value([&other, "\0", &routes.selector].concat()) });
    }
}

/// A Rollout's active and preview Services are equal until its controller adds a hash, and may be applied before it.
fn may_be_for_rollout(service: &ServiceSpec, input: &RuleInput) -> bool {
    let has_rollouts = Question::IsServed { api_version: "argoproj.io/v1alpha1", kind: "Rollout" };
    let selects_workload =
        || Question::SelectsWorkload { namespace: input.namespace.into(), selector: service.selector.to_map() };
    input.environment.ask(&has_rollouts) == Some(true) && input.environment.ask(&selects_workload()) == Some(false)
}

#[cfg(test)]
mod tests {
    use crate::testing::{Case, service};

    #[test]
    fn a_clash_needs_an_equal_selector_and_a_shared_target() {
        let first = service("first", "selector: {a: b, c: d}, ports: [{port: 80, targetPort: 8080}]");
        let found =
            |name: &str, spec: &str| Case::new(&service(name, spec)).beside(&first).messages("unique-selectors");
        assert_eq!(
            found("second", "selector: {c: d, a: b}, ports: [{port: 8080, protocol: TCP}]"),
            ["same selector as service first in namespace shop with overlapping ports"]
        );
        assert!(found("first", "selector: {a: b, c: d}, ports: [{port: 8080}]").is_empty());
        for spec in [
            "selector: {a: b}, ports: [{port: 8080}]",
            "selector: {a: b, c: d}, ports: [{port: 80}]",
            "selector: {a: b, c: d}, ports: [{port: 8080, protocol: UDP}]",
            "selector: {a: b, c: d}, ports: [{port: 8080}], clusterIP: None",
            "selector: {a: b, c: d}, ports: [{port: 8080}], type: ExternalName",
        ] {
            assert!(found("second", spec).is_empty(), "{spec}");
        }
    }

    #[test]
    fn empty_selectors_and_argo_revisions_never_clash() {
        for spec in ["ports: [{port: 80}]", "selector: {rollouts-pod-template-hash: x}, ports: [{port: 80}]"] {
            assert!(Case::new(&service("a", spec)).beside(&service("b", spec)).messages("unique-selectors").is_empty());
        }
    }
}
