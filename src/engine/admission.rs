//! Pod Security Admission: what Kubernetes' plugin decides, and what the webhook decides in its place or beside it.

use super::{Context, Request};
use crate::config::admission::{AUDIT, ENFORCE, LabelError, Standard, Standards, WARN};
use crate::config::{ALWAYS_EXCLUDED, Policy, PssLevel, PssVersion};
use crate::model::finding::{Action, Finding};
use crate::model::kind::Kind;
use crate::model::namespace::SecurityLabels;
use crate::model::object::Object;
use crate::model::path::FieldPath;
use crate::model::pod::Pod;
use crate::model::rule::{Explanation, Rule, example_pod};
use crate::pod_security::{self, Scope, Violation};

pub static EXPLANATION: Explanation = Explanation {
    rule: Rule::Admission,
    summary: "Pods meet the Pod Security Standard that their namespace is labelled with",
    reason: "Kubernetes accepts a workload whose Pods it will refuse, so the rollout stalls with no error. dry-run \
             predicts that from the Namespace's labels, and from the defaults of --pod-security-config. The examples \
             assume the label pod-security.kubernetes.io/enforce=baseline.",
    remedy: "Change the fields that the message names, or the namespace's pod-security.kubernetes.io labels.",
    bad: example_pod!("\n  hostPID: true"),
    good: example_pod!(""),
};

/// Who is deciding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcer {
    /// The API server's own plugin, which knows only labels.
    BuiltIn,
    /// The webhook, where that plugin is off.
    StandIn,
    /// The webhook beside that plugin: it applies the defaults to the modes that have no label.
    Defaults,
}

pub enum Decision<'a> {
    /// Pod Security does not look at this request.
    Ignored,
    /// By `namespace`, `user` or `runtimeClass`.
    Exempt(&'static str),
    Judged(Box<Judgement<'a>>),
}

pub struct Judgement<'a> {
    pub standards: Standards,
    pub label_errors: Vec<LabelError>,
    /// For each mode. A workload is never denied, and a denied Pod gets no warning.
    pub violations: [Option<Violation<'a>>; 3],
}

impl Judgement<'_> {
    pub fn message(&self, mode: usize) -> Option<String> {
        let verb = if mode == ENFORCE { "violates" } else { "would violate" };
        Some(format!(
            "{verb} PodSecurity \"{}\": {}",
            self.standards.0[mode],
            self.violations[mode].as_ref()?.details()
        ))
    }
}

impl Enforcer {
    pub fn standards(self, labels: &SecurityLabels, policy: &Policy) -> (Standards, Vec<LabelError>) {
        let (by_label, errors) = Standards::default().under(labels);
        let mut with_defaults = policy.admission_defaults.under(labels).0;
        if self == Self::Defaults {
            for (mode, standard) in with_defaults.0.iter_mut().enumerate() {
                if labels.level(mode).is_some() || standard.level <= by_label.0[mode].level {
                    *standard = Standard::default();
                }
            }
        }
        (if self == Self::BuiltIn { by_label } else { with_defaults }, errors)
    }

    /// `user` is "" where it is not known.
    pub fn decide<'a>(self, request: Request<'_, 'a>, user: &str, context: Context) -> Decision<'a> {
        self.decide_as(request.object.kind == Kind::Pod, request, user, context)
    }

    fn decide_as<'a>(self, as_pod: bool, request: Request<'_, 'a>, user: &str, context: Context) -> Decision<'a> {
        let Some(pod) = request.object.pod() else { return Decision::Ignored };
        let exemptions = context
            .policy
            .spec
            .pod_security_admission
            .as_ref()
            .filter(|_| self != Self::BuiltIn)
            .map(|it| &it.exemptions);
        let lists = |list: &[String], name: &str| !name.is_empty() && list.iter().any(|listed| listed == name);
        if exemptions.is_some_and(|it| lists(&it.namespaces, request.namespace)) {
            return Decision::Exempt("namespace");
        } else if exemptions.is_some_and(|it| lists(&it.usernames, user)) {
            return Decision::Exempt("user");
        }
        let labels = context.facts.security_labels(request.namespace).unwrap_or(SecurityLabels::NONE);
        let (standards, label_errors) = self.standards(labels, context.policy);
        let modes = if as_pod { &standards.0[..] } else { &standards.0[AUDIT..] };
        let has_work = !label_errors.is_empty() || modes.iter().any(|standard| standard.level != PssLevel::Privileged);
        let stored = request.old.and_then(Object::pod).filter(|_| request.object.kind == Kind::Pod);
        if (!has_work && !as_pod) || (has_work && stored.is_some_and(|stored| !is_significant(pod, stored))) {
            return Decision::Ignored;
        } else if has_work && exemptions.is_some_and(|it| lists(&it.runtime_classes, pod.spec.runtime_class)) {
            return Decision::Exempt("runtimeClass");
        }
        let judge = |mode: usize| violation(pod, standards.0[mode], as_pod, context);
        let refusal = as_pod.then(|| judge(ENFORCE)).flatten();
        let warning = refusal.is_none().then(|| judge(WARN)).flatten();
        Decision::Judged(Box::new(Judgement { standards, label_errors, violations: [refusal, judge(AUDIT), warning] }))
    }
}

/// `latest`, and any pin beyond it, is the server's version, or else the configured one.
pub fn violation<'a>(pod: &Pod<'a>, standard: Standard, as_pod: bool, context: Context) -> Option<Violation<'a>> {
    let newest =
        context.facts.server_minor.map_or(context.policy.spec.pod_security_standards_version, PssVersion::Minor);
    pod_security::violation(&Scope { pod, level: standard.level, version: standard.version.min(newest), as_pod })
}

fn is_significant(new: &Pod, old: &Pod) -> bool {
    fn profiles<'a>(pod: &Pod<'a>) -> std::collections::BTreeSet<(&'a str, &'a str)> {
        pod.metadata.annotations.iter().filter(|(key, _)| pod_security::is_profile_annotation(key)).collect()
    }
    !new.containers().map(|it| (it.name, it.image)).eq(old.containers().map(|it| (it.name, it.image)))
        || profiles(new) != profiles(old)
}

/// The label errors that refuse a Namespace. An update may leave them as they were.
pub fn refusing_errors(namespace: &Object, old: Option<&Object>) -> Vec<LabelError> {
    let errors = |object: &Object| Standards::default().under(&SecurityLabels::of(object.metadata.labels)).1;
    Some(errors(namespace)).filter(|new| old.is_none_or(|old| errors(old) != *new)).unwrap_or_default()
}

/// What the cluster's enforcers would say. A workload whose Pods they would refuse counts as denied.
pub fn predict<'a>(request: Request<'_, 'a>, context: Context) -> Vec<Finding<'a>> {
    let (object, spec) = (request.object, &context.policy.spec);
    if object.kind == Kind::Namespace {
        let finding = |error: LabelError| {
            let key = object
                .metadata
                .labels
                .iter()
                .map(|(key, _)| key)
                .find(|key| error.field().contains(&format!("[{key}]")));
            let path = FieldPath::of(&["metadata", "labels", key.unwrap_or_default()]);
            Finding::new(&EXPLANATION, path, LabelError::join(&[error])).with_remedy("Correct or remove the label.")
        };
        return refusing_errors(object, request.old).into_iter().map(finding).collect();
    }
    let is_labelled =
        context.facts.security_labels(request.namespace).is_some_and(|labels| labels != SecurityLabels::NONE);
    let is_ours = !spec.suspended && !ALWAYS_EXCLUDED.contains(&request.namespace);
    let enforcers: &[Enforcer] = match (context.facts.is_built_in_admission_off, is_ours) {
        _ if !is_labelled && spec.pod_security_admission.is_none() => &[],
        (false, true) => &[Enforcer::BuiltIn, Enforcer::Defaults],
        (false, false) => &[Enforcer::BuiltIn],
        (true, true) => &[Enforcer::StandIn],
        (true, false) => &[],
    };
    let mut findings = Vec::new();
    for enforcer in enforcers {
        let mut report = |as_pod: bool, modes: &[(usize, Action)], preamble: &str| {
            let Decision::Judged(judgement) = enforcer.decide_as(as_pod, request, "", context) else { return };
            for (mode, action) in modes {
                let Some((message, violation)) = judgement.message(*mode).zip(judgement.violations[*mode].as_ref())
                else {
                    continue;
                };
                let finding = Finding::new(&EXPLANATION, violation.path.clone(), [preamble, &message].concat());
                findings.push(Finding {
                    action: *action,
                    ..finding.with_value(message).with_remedy(violation.remedy.clone())
                });
            }
        };
        let all = [(ENFORCE, Action::Deny), (AUDIT, Action::Audit), (WARN, Action::Warn)];
        if !matches!(object.kind, Kind::Pod | Kind::PodTemplate) {
            report(true, &all[..1], "Its Pods would be refused: ");
        }
        // Kubernetes does not look into custom kinds.
        if object.kind != Kind::CustomWorkload {
            report(object.kind == Kind::Pod, &all, "");
        }
    }
    findings
}
