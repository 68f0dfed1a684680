//! Pod Security Admission: what Kubernetes' plugin decides, and what the webhook decides in its place or beside it.

use std::collections::BTreeSet;

use admission::config::pod_security::{AdmissionExemptions, LabelError, Standard, Standards};
use admission::config::{ALWAYS_EXCLUDED, Configuration, PssLevel};
use admission::finding::{Action, Cause, Finding, Status};
use admission::rule::{Category, Rule, Severity, Target};
use admission::{Admission, Attributes, Context, Origin, Policy, ReadError, Request, example_pod};
use model::kind::Kind;
use model::namespace::{LABEL_PREFIX, SecurityLabels, SecurityMode};
use model::object::Object;
use model::path::FieldPath;
use model::pod::Pod;

use crate::{Scope, Violation};

pub static RULE: Rule = Rule {
    name: "pod-security-admission",
    category: Category::Plugin("Pod Security"),
    severity: Severity::Medium,
    targets: &[Target::Workloads, Target::Kind(Kind::PodTemplate)],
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
    ApiServer,
    /// The webhook, where that plugin is off.
    StandIn,
    /// The webhook beside that plugin: it applies the configured defaults to the modes that have no label.
    Defaults,
}

/// Counts what Kubernetes' `pod_security_*` metrics count.
pub trait Recorder: Sync {
    fn evaluation(&self, is_allowed: bool, standard: Standard, mode: SecurityMode);
    fn exemption(&self);
    fn error(&self, is_fatal: bool);
}

#[derive(Clone, Copy)]
pub struct PodSecurityAdmission<'r> {
    pub enforcer: Enforcer,
    pub recorder: Option<&'r dyn Recorder>,
}

impl Enforcer {
    /// The standards for a namespace with these labels, and what is wrong with the labels.
    pub fn standards(self, labels: &SecurityLabels, config: &Configuration) -> (Standards, Vec<LabelError>) {
        let (by_label, errors) = Standards::default().under(labels);
        if self == Self::ApiServer {
            return (by_label, errors);
        }
        let (mut with_defaults, _) = config.admission_defaults.under(labels);
        if self == Self::Defaults {
            for mode in SecurityMode::ALL {
                let is_left_to_plugin =
                    labels.level[mode].is_some() || with_defaults.0[mode].level <= by_label.0[mode].level;
                if is_left_to_plugin {
                    with_defaults.0[mode] = Standard::default();
                }
            }
        }
        (with_defaults, errors)
    }
}

impl Policy for PodSecurityAdmission<'_> {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        // Kubernetes does not look into custom kinds. It meets their Pods later.
        let holds_pod = attributes.kind != Kind::CustomWorkload && RULE.judges(attributes.kind, "", "");
        let is_namespace = attributes.kind == Kind::Namespace && self.enforcer != Enforcer::Defaults;
        if !holds_pod && !is_namespace {
            return false;
        }
        // The registration has chosen the enforcer. Metrics and the audit log count privileged namespaces too.
        if attributes.origin == Origin::Review {
            return true;
        }
        let state = context.environment.cluster_state();
        let is_ours = self.enforcer != Enforcer::ApiServer;
        let is_running = match self.enforcer {
            Enforcer::StandIn => state.is_built_in_admission_off,
            Enforcer::ApiServer | Enforcer::Defaults => !state.is_built_in_admission_off,
        };
        if !is_running
            || (is_ours && (context.config.spec.suspended || ALWAYS_EXCLUDED.contains(&attributes.namespace)))
        {
            return false;
        }
        is_namespace
            || state.namespace_labels(attributes.namespace).is_some_and(|labels| !labels.pod_security.is_empty())
            || (is_ours && !context.config.admission_defaults.are_privileged())
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        if request.kind == Kind::Namespace {
            admission.findings.extend(invalid_labels(request.object, request.old).into_iter().map(|error| {
                let key = context.arena.alloc_str(&[LABEL_PREFIX, error.key].concat());
                label_finding(FieldPath::of(&["metadata", "labels", key]), error)
            }));
        } else if let Some(pod) = request.object.pod() {
            self.validate_pod(pod, request, context, admission);
        }
    }

    /// Only a Pod is refused: a workload's Pods will come this way themselves.
    fn validate_unreadable<'a>(
        &self,
        error: &ReadError,
        request: &Request<'_, 'a>,
        _context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) {
        let message = match error {
            ReadError::Namespace(cause) => format!("failed to lookup namespace {:?}: {cause}", request.namespace),
            _ => format!("failed to decode object: {error}"),
        };
        self.record(|recorder| recorder.error(true));
        admission.audit_annotations.push(("error", message.clone()));
        if request.kind == Kind::Pod {
            let status = Some(Box::new(Status { code: 403, is_error: true, ..Status::default() }));
            admission.findings.push(Finding { status, ..Finding::new(&RULE, FieldPath::default(), message) });
        }
    }
}

impl PodSecurityAdmission<'_> {
    fn validate_pod<'a>(
        &self,
        pod: &Pod<'a>,
        request: &Request<'_, 'a>,
        context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) {
        let none = AdmissionExemptions::default();
        let exemptions = match &context.config.spec.pod_security_admission {
            Some(settings) if self.enforcer != Enforcer::ApiServer => &settings.exemptions,
            _ => &none,
        };
        let username = if request.origin == Origin::Stored { "" } else { request.user.username };
        if is_listed(&exemptions.namespaces, request.namespace) {
            return self.exempt("namespace", admission);
        } else if is_listed(&exemptions.usernames, username) {
            return self.exempt("user", admission);
        }

        let (standards, label_errors) = match context.environment.cluster_state().namespace_labels(request.namespace) {
            Some(labels) => self.enforcer.standards(&labels.pod_security, context.config),
            None => self.enforcer.standards(&SecurityLabels::default(), context.config),
        };
        // A workload is never denied, only warned about and audited.
        let is_pod = request.kind == Kind::Pod;
        let modes: &[SecurityMode] =
            if is_pod { &SecurityMode::ALL } else { &[SecurityMode::Audit, SecurityMode::Warn] };
        if label_errors.is_empty() && modes.iter().all(|mode| standards.0[*mode].level == PssLevel::Privileged) {
            if is_pod {
                self.record(|recorder| recorder.evaluation(true, standards.0.enforce, SecurityMode::Enforce));
                admission.audit_annotations.push(("enforce-policy", Standard::default().to_string()));
            }
            return;
        }
        if is_pod && request.old.and_then(Object::pod).is_some_and(|stored| !is_significant_update(pod, stored)) {
            return;
        }
        if is_listed(&exemptions.runtime_classes, pod.spec.runtime_class) {
            return self.exempt("runtimeClass", admission);
        }
        if !label_errors.is_empty() && self.enforcer == Enforcer::StandIn {
            self.record(|recorder| recorder.error(false));
            let message = format!("Failed to parse policy: {}", LabelError::join(&label_errors));
            admission.audit_annotations.push(("error", message));
        }

        let mut is_denied = false;
        for &mode in modes {
            // A Pod that is denied gets no warning.
            if mode == SecurityMode::Warn && is_denied {
                break;
            }
            let standard = standards.0[mode];
            let found = violation(pod, standard, is_pod, context);
            if mode == SecurityMode::Enforce || found.is_some() {
                self.record(|recorder| recorder.evaluation(found.is_none(), standard, mode));
            }
            if mode == SecurityMode::Enforce {
                admission.audit_annotations.push(("enforce-policy", standard.to_string()));
                is_denied = found.is_some();
            }
            if let Some(found) = found {
                let finding = finding(found, standard, mode, request);
                if mode == SecurityMode::Audit {
                    admission.audit_annotations.push(("audit-violations", finding.message.clone()));
                }
                admission.findings.push(finding);
            }
        }
    }

    fn exempt(&self, dimension: &str, admission: &mut Admission) {
        self.record(|recorder| recorder.exemption());
        admission.audit_annotations.push(("exempt", dimension.into()));
    }

    fn record(&self, count: impl FnOnce(&dyn Recorder)) {
        if let Some(recorder) = self.recorder {
            count(recorder);
        }
    }
}

fn finding<'a>(found: Violation<'a>, standard: Standard, mode: SecurityMode, request: &Request) -> Finding<'a> {
    let (action, verb) = match mode {
        SecurityMode::Enforce => (Action::Deny, "violates"),
        SecurityMode::Audit => (Action::Audit, "would violate"),
        SecurityMode::Warn => (Action::Warn, "would violate"),
    };
    let message = format!("{verb} PodSecurity \"{standard}\": {}", found.details());
    let mut finding = Finding { action, ..Finding::new(&RULE, found.path, message).with_remedy(found.remedy) };
    if action == Action::Deny && matches!(request.origin, Origin::Template { .. }) {
        finding.message.insert_str(0, "Its Pods would be refused: ");
        finding.made_kind = Some("Pod");
    }
    finding
}

fn label_finding(path: FieldPath, error: LabelError) -> Finding {
    let cause = Cause { reason: "FieldValueInvalid", field: error.field(), message: error.cause() };
    let status = Some(Box::new(Status { code: 422, causes: vec![cause], ..Status::default() }));
    let finding = Finding::new(&RULE, path, LabelError::join(&[error]));
    Finding { status, ..finding.with_remedy("Correct or remove the label.") }
}

fn is_listed(list: &[String], name: &str) -> bool {
    !name.is_empty() && list.iter().any(|listed| listed == name)
}

/// Without a cluster, no version is later than the configured one.
pub fn violation<'a>(pod: &Pod<'a>, standard: Standard, as_pod: bool, context: &Context) -> Option<Violation<'a>> {
    let mut scope = Scope::new(pod, standard.level, standard.version, as_pod, context.environment);
    if scope.server_minor.is_none() {
        scope.version = scope.version.min(context.config.spec.pod_security_standards_version);
    }
    crate::violation(&scope)
}

/// Whether an update changes a Pod's containers, images or profile annotations.
fn is_significant_update(new: &Pod, old: &Pod) -> bool {
    fn profiles<'a>(pod: &Pod<'a>) -> BTreeSet<(&'a str, &'a str)> {
        pod.metadata.annotations.iter().filter(|(key, _)| crate::is_profile_annotation(key)).collect()
    }
    let has_same_images =
        new.containers().map(|it| (it.name, it.image)).eq(old.containers().map(|it| (it.name, it.image)));
    !has_same_images || profiles(new) != profiles(old)
}

/// The label errors that refuse a Namespace. An update may leave them as they were.
fn invalid_labels(namespace: &Object, old: Option<&Object>) -> Vec<LabelError> {
    let errors_of = |object: &Object| Standards::default().under(&SecurityLabels::of(object.metadata.labels.iter())).1;
    let errors = errors_of(namespace);
    if old.is_some_and(|old| errors_of(old) == errors) { Vec::new() } else { errors }
}
