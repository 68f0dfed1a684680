//! The warnings that Pod Security Admission gives when a Namespace's labels change.

use std::collections::{BTreeMap, HashSet};

use super::Context;
use super::admission::{Enforcer, violation};
use crate::config::admission::{ENFORCE, Standard};
use crate::config::{Policy, PssLevel};
use crate::model::namespace::{KEYS, SecurityLabels};
use crate::model::object::Object;

const MAX_PODS: usize = 3000;

pub enum Relabelling {
    Unremarkable,
    /// The namespace is exempt, with this warning.
    Pointless(String),
    /// Its existing Pods are to be checked against this.
    Tightened(Standard),
}

pub fn relabelling(namespace: &Object, old: Option<&Object>, policy: &Policy) -> Relabelling {
    let labels = SecurityLabels::of(namespace.metadata.labels);
    let standards = Enforcer::StandIn.standards(&labels, policy).0;
    let (new, before) = (
        standards.0[ENFORCE],
        old.map(|old| Enforcer::StandIn.standards(&SecurityLabels::of(old.metadata.labels), policy).0.0[ENFORCE]),
    );
    let is_tighter = |before: Standard| {
        new.level != PssLevel::Privileged && (new.version != before.version || new.level > before.level)
    };
    if before.is_some_and(|before| !is_tighter(before)) {
        return Relabelling::Unremarkable;
    }
    let name = namespace.metadata.name;
    if !policy
        .spec
        .pod_security_admission
        .as_ref()
        .is_some_and(|it| it.exemptions.namespaces.iter().any(|listed| listed == name))
    {
        return before.map_or(Relabelling::Unremarkable, |_| Relabelling::Tightened(new));
    }
    let is_alike = |(a, b): (&Standard, &Standard)| a == b || (a.level == PssLevel::Privileged && b.level == a.level);
    if standards.are_privileged() || standards.0.iter().zip(&policy.admission_defaults.0).all(is_alike) {
        return Relabelling::Unremarkable;
    }
    let is_labelled = |(mode, standard): &(usize, &Standard)| {
        standard.level != PssLevel::Privileged && labels.level(*mode).or(labels.version(*mode)).is_some()
    };
    let ignored: Vec<String> = standards
        .0
        .iter()
        .enumerate()
        .filter(is_labelled)
        .map(|(mode, it)| format!("{}={it}", KEYS[mode * 2]))
        .collect();
    Relabelling::Pointless(format!(
        "namespace {name:?} is exempt from Pod Security, and the policy ({}) will be ignored",
        ignored.join(", ")
    ))
}

/// Takes a namespace's Pods one at a time, and keeps only their names and reasons.
pub struct ExistingPods {
    standard: Standard,
    controllers: HashSet<String>,
    /// The first Pod of each controller, then the others: replicas say nothing new, so a cut drops them first.
    distinct: Vec<(String, Option<String>)>,
    replicas: Vec<(String, Option<String>)>,
    total: usize,
}

impl ExistingPods {
    pub fn new(standard: Standard) -> Self {
        Self { standard, controllers: HashSet::new(), distinct: Vec::new(), replicas: Vec::new(), total: 0 }
    }

    pub fn add(&mut self, object: &Object, context: Context) {
        let exempt = context.policy.spec.pod_security_admission.iter().flat_map(|it| &it.exemptions.runtime_classes);
        let Some(pod) = object.pod().filter(|pod| !exempt.clone().any(|class| class == pod.spec.runtime_class)) else {
            return;
        };
        let is_first = object.controller().is_none_or(|owner| self.controllers.insert(owner.uid.into()));
        let list = if is_first { &mut self.distinct } else { &mut self.replicas };
        self.total += 1;
        if list.len() < MAX_PODS {
            list.push((
                object.name().into(),
                violation(pod, self.standard, true, context).map(|violation| violation.reasons()),
            ));
        }
    }

    /// `unseen` counts the Pods that there was no time to fetch.
    pub fn warnings(self, namespace: &str, unseen: usize) -> Vec<String> {
        let checked: Vec<(String, Option<String>)> =
            self.distinct.into_iter().chain(self.replicas).take(MAX_PODS).collect();
        let (mut warnings, total) = (Vec::new(), self.total + unseen);
        if checked.len() < total {
            warnings.push(format!(
                "new PodSecurity enforce level only checked against the first {} of {total} existing pods",
                checked.len()
            ));
        }
        let mut by_reasons: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, reasons) in checked {
            reasons.into_iter().for_each(|reasons| by_reasons.entry(reasons).or_default().push(name.clone()));
        }
        let line = |(reasons, names): (String, Vec<String>)| {
            let others = if names.len() > 1 {
                format!(" (and {})", crate::model::text::counted(names.len() - 1, "other pod"))
            } else {
                String::new()
            };
            format!("{}{others}: {reasons}", names.iter().min().map_or("", String::as_str))
        };
        let mut lines: Vec<String> = by_reasons.into_iter().map(line).collect();
        lines.sort();
        if !lines.is_empty() {
            warnings.push(format!(
                "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{}\"",
                self.standard
            ));
        }
        [warnings, lines].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::facts::Facts;
    use crate::model::json::node_from_value;

    #[test]
    fn a_cut_is_announced_and_drops_replicas_first() {
        let (policy, facts, arena) = (Policy::new(Default::default()).unwrap(), Facts::default(), bumpalo::Bump::new());
        let mut pods = ExistingPods::new(Standard { level: PssLevel::Baseline, ..Standard::default() });
        for index in 0..3100 {
            let (owner, field) = if index == 3099 { ("b", "hostIPC") } else { ("a", "other") };
            let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "spec": {field: true},
                "metadata": {"name": format!("p{index}"), "ownerReferences": [{"uid": owner, "controller": true}]}});
            let context = Context { policy: &policy, facts: &facts, now: Default::default() };
            pods.add(&Object::read(node_from_value(&arena, &pod), &[]).unwrap(), context);
        }
        assert_eq!(
            pods.warnings("shop", 5),
            [
                "new PodSecurity enforce level only checked against the first 3000 of 3105 existing pods",
                r#"existing pods in namespace "shop" violate the new PodSecurity enforce level "baseline:latest""#,
                "p3099: host namespaces"
            ]
        );
    }
}
