//! The warnings that Pod Security Admission gives when a Namespace's labels change.

use std::collections::{BTreeMap, HashSet};

use admission::Context;
use admission::config::pod_security::{Standard, Standards};
use admission::config::{Configuration, PssLevel};
use model::namespace::{SecurityLabels, SecurityMode};
use model::object::Object;
use model::text::counted;

use crate::plugin::{Enforcer, violation};

const MAX_PODS: usize = 3000;

pub enum LabelChange {
    NothingToSay,
    /// The namespace is exempt, so its labels have no effect. This is the warning.
    Ignored(String),
    /// Its existing Pods are to be checked against this standard.
    Stricter(Standard),
}

impl LabelChange {
    pub fn of(namespace: &Object, old: Option<&Object>, config: &Configuration) -> Self {
        let labels_of = |object: &Object| SecurityLabels::of(object.metadata.labels.iter());
        let standards_of = |object: &Object| Enforcer::StandIn.standards(&labels_of(object), config).0;
        let standards = standards_of(namespace);
        let enforced = standards.0.enforce;
        if let Some(before) = old.map(|old| standards_of(old).0.enforce) {
            let is_stricter = enforced.level != PssLevel::Privileged
                && (enforced.version != before.version || enforced.level > before.level);
            if !is_stricter {
                return Self::NothingToSay;
            }
        }
        let name = namespace.metadata.name;
        let mut exempt = config.spec.pod_security_admission.iter().flat_map(|settings| &settings.exemptions.namespaces);
        if exempt.any(|listed| listed == name) {
            Self::of_exempt(name, &labels_of(namespace), standards, config.admission_defaults)
        } else if old.is_some() {
            Self::Stricter(enforced)
        } else {
            Self::NothingToSay
        }
    }

    fn of_exempt(name: &str, labels: &SecurityLabels, standards: Standards, defaults: Standards) -> Self {
        let is_default = |mode: SecurityMode| {
            let own = standards.0[mode];
            let default = defaults.0[mode];
            own == default || (own.level == PssLevel::Privileged && default.level == PssLevel::Privileged)
        };
        if standards.are_privileged() || SecurityMode::ALL.into_iter().all(is_default) {
            return Self::NothingToSay;
        }
        let mut ignored = Vec::new();
        for mode in SecurityMode::ALL {
            let is_labelled = labels.level[mode].is_some() || labels.version[mode].is_some();
            if is_labelled && standards.0[mode].level != PssLevel::Privileged {
                ignored.push(format!("{}={}", mode.level_key(), standards.0[mode]));
            }
        }
        let ignored = ignored.join(", ");
        Self::Ignored(format!(
            "namespace {name:?} is exempt from Pod Security, and the policy ({ignored}) will be ignored"
        ))
    }
}

/// Takes a namespace's Pods one at a time, and keeps only their names and reasons.
pub struct ExistingPods {
    standard: Standard,
    controllers: HashSet<String>,
    /// The first Pod of each controller, then the others: replicas say nothing new, so a cut drops them first.
    distinct: Vec<CheckedPod>,
    replicas: Vec<CheckedPod>,
    total: usize,
}

struct CheckedPod {
    name: String,
    /// `None` for a Pod that meets the standard.
    reasons: Option<String>,
}

impl ExistingPods {
    pub fn new(standard: Standard) -> Self {
        Self { standard, controllers: HashSet::new(), distinct: Vec::new(), replicas: Vec::new(), total: 0 }
    }

    pub fn add(&mut self, object: &Object, context: &Context) {
        let exempt = context.config.spec.pod_security_admission.iter().flat_map(|it| &it.exemptions.runtime_classes);
        let Some(pod) = object.pod().filter(|pod| !exempt.clone().any(|class| class == pod.spec.runtime_class)) else {
            return;
        };
        let is_first = object.controller().is_none_or(|owner| self.controllers.insert(owner.uid.into()));
        let list = if is_first { &mut self.distinct } else { &mut self.replicas };
        self.total += 1;
        if list.len() < MAX_PODS {
            list.push(CheckedPod {
                name: object.name().into(),
                reasons: violation(pod, self.standard, true, context).map(|violation| violation.reasons()),
            });
        }
    }

    /// `unseen` counts the Pods that there was no time to fetch.
    pub fn warnings(self, namespace: &str, unseen: usize) -> Vec<String> {
        let checked: Vec<CheckedPod> = self.distinct.into_iter().chain(self.replicas).take(MAX_PODS).collect();
        let mut warnings = Vec::new();
        let total = self.total + unseen;
        if checked.len() < total {
            warnings.push(format!(
                "new PodSecurity enforce level only checked against the first {} of {total} existing pods",
                checked.len()
            ));
        }
        let mut by_reasons: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for CheckedPod { name, reasons } in checked {
            if let Some(reasons) = reasons {
                by_reasons.entry(reasons).or_default().push(name);
            }
        }
        let line = |(reasons, names): (String, Vec<String>)| {
            let others = if names.len() > 1 {
                format!(" (and {})", counted(names.len() - 1, "other pod"))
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
    use admission::Snapshot;
    use model::json::node_from_value;

    use super::*;

    #[test]
    fn a_cut_is_announced_and_drops_replicas_first() {
        let config = Configuration::new(Default::default(), &[]).unwrap();
        let (cluster, arena) = (Snapshot::new(Default::default()), bumpalo::Bump::new());
        let mut pods = ExistingPods::new(Standard { level: PssLevel::Baseline, ..Standard::default() });
        for index in 0..3100 {
            let (owner, field) = if index == 3099 { ("b", "hostIPC") } else { ("a", "other") };
            let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "spec": {field: true},
                "metadata": {"name": format!("p{index}"), "ownerReferences": [{"uid": owner, "controller": true}]}});
            let context = &Context::new(&config, &cluster, &arena);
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
