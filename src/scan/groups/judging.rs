//! Judges an object, and the Pod that it would make, by every group that would be asked.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use serde_json::Value;

use super::reporting::hide_private_values;
use super::{Entry, Groups, requests};
use crate::config::{FailurePolicy, Policy, Sender};
use crate::engine::Request;
use crate::groups::{Cause, Decision, Group, GroupMode, Input, Outcome, Run, Subject};
use crate::host::BACKGROUND;
use crate::model::finding::Action;
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::report::{Gap, RuleId};
use crate::source::Remark;

pub struct GroupFinding {
    pub rule: Arc<str>,
    pub action: Action,
    pub message: String,
    pub remedy: &'static str,
    /// A JSON pointer into the object.
    pub pointer: String,
    pub causes: Vec<Cause>,
    /// Whether a module worded any of it, and so may have quoted anything.
    pub is_from_module: bool,
}

impl Groups {
    /// Takes the object as it is after mutation. `None` where no group would be asked.
    pub fn judge<'a>(&self, request: Request<'_, 'a>, policy: &Policy, arena: &'a Bump) -> Option<Vec<GroupFinding>> {
        if self.is_empty() {
            return None;
        }
        let mut findings = self.judge_as(request, policy, &self.user, &[]);
        let workload = request.object;
        if let Some(template) = workload.pod().filter(|_| !matches!(workload.kind, Kind::Pod | Kind::PodTemplate))
            && let Ok(pod) = Object::read_as(requests::pod_of(workload, template, arena), "v1", "Pod", &[])
        {
            let request = Request { object: &pod, old: None, sender: Sender::Controller, ..request };
            let found =
                self.judge_as(request, policy, &requests::pod_maker(workload), findings.as_deref().unwrap_or_default());
            let in_template = |finding: GroupFinding| GroupFinding {
                message: finding.message + " (in its Pods)",
                pointer: template.path(&[]).pointer() + &finding.pointer,
                ..finding
            };
            found
                .into_iter()
                .for_each(|found| findings.get_or_insert_default().extend(found.into_iter().map(in_template)));
        }
        findings
    }

    /// Lets later objects' members see one that would be stored.
    pub fn admit(&self, object: &Object, namespace: &str) {
        let mut grants = self.entries.values().flat_map(|entry| &entry.grants);
        if grants.any(|grant| grant.is(object.api_version, object.kind_name)) {
            self.outside.files.iter().for_each(|files| files.store(requests::whole(object, namespace)));
            let mut facts = self.facts.write();
            facts.forget(object.kind, namespace, object.name());
            facts.learn(namespace, object);
        }
    }

    /// A group that has one of the `earlier` findings is not asked again.
    fn judge_as(
        &self,
        request: Request,
        policy: &Policy,
        user: &Value,
        earlier: &[GroupFinding],
    ) -> Option<Vec<GroupFinding>> {
        let Request { object, old, namespace, sender } = request;
        let (served, json) = (self.type_of(object.api_version, object.kind_name), OnceCell::new());
        let namespace_labels = &|| self.labels_for(object, namespace);
        let subject = Subject { object, old, resource: &served.resource.plural, namespace, namespace_labels };
        let request_json = &|| json.get_or_init(|| requests::admission_request(subject, user)).as_str();
        let (node, facts, host) = (object.node, &self.facts, &self.host);
        let input = Input {
            node,
            object: Ok(Some(object)),
            old,
            namespace,
            sender,
            request_json,
            policy,
            facts,
            host,
            deadline: None,
        };
        let mut findings: Option<Vec<GroupFinding>> = None;
        for entry in self.entries.values().filter(|entry| !earlier.iter().any(|it| Arc::ptr_eq(&it.rule, &entry.rule)))
        {
            let is_asked = entry.matcher.matches(subject, policy, request_json);
            let Some(group) = (is_asked != Ok(false)).then(|| self.loaded(entry)).flatten() else { continue };
            let finding = match is_asked {
                Err(problem) => {
                    let mut finding = self.undecided(entry, group, problem, object);
                    // The API server evaluates conditions itself, and follows failurePolicy where one fails.
                    if finding.action == Action::Deny && group.spec.failure_policy == FailurePolicy::Ignore {
                        finding.action = Action::Warn;
                    }
                    Some(finding)
                }
                Ok(_) => self.evaluate(entry, group, &input, object),
            };
            findings.get_or_insert_default().extend(finding);
        }
        findings
    }

    fn evaluate(&self, entry: &Entry, group: &Group, input: &Input, object: &Object) -> Option<GroupFinding> {
        if entry.patience.is_exhausted() {
            return Some(self.undecided(
                entry,
                group,
                "it kept running out of time, and was not asked again".into(),
                object,
            ));
        }
        let (mut run, started) = (Run::default(), Instant::now());
        let decision = group.evaluate(input, &mut run, true);
        entry.patience.spend(started.elapsed(), decision == Some(Decision::Undecided));
        let decision = decision.filter(|decision| *decision != Decision::Accepted)?;
        let is_from_module = run.0.iter().any(|step| group.members[step.member].location().is_some());
        let mut finding = GroupFinding {
            rule: entry.rule.clone(),
            action: if group.spec.mode == GroupMode::Monitor { Action::Audit } else { Action::Deny },
            message: group.explain(decision, &run),
            remedy: RuleId::GROUP_REMEDY,
            pointer: String::new(),
            causes: group.causes(&run),
            is_from_module,
        };
        for step in &run.0 {
            match &step.outcome {
                Outcome::Rejected(rejection) if finding.pointer.is_empty() => {
                    finding.pointer.clone_from(&rejection.pointer)
                }
                Outcome::Failed(_) if decision == Decision::Undecided => {
                    let problem = format!("{} failed: {}", group.members[step.member].name, step.message());
                    let GroupFinding { action, remedy, .. } = self.undecided(entry, group, problem, object);
                    (finding.action, finding.remedy) = (action, remedy);
                }
                _ => {}
            }
        }
        Some(finding)
    }

    /// The finding says what the cluster would do about the same failure. The error says that the check has a gap.
    fn undecided(&self, entry: &Entry, group: &Group, mut problem: String, object: &Object) -> GroupFinding {
        hide_private_values([&mut problem], object);
        let message = format!("the policy group {} could not be evaluated ({problem})", group.key());
        self.error(Remark::general(&message));
        let action = if group.spec.mode == GroupMode::Monitor { Action::Audit } else { Action::Deny };
        let remedy = "Remove the cause of the failure.";
        let (pointer, causes) = (String::new(), Vec::new());
        GroupFinding { rule: entry.rule.clone(), action, message, remedy, pointer, causes, is_from_module: false }
    }

    /// `None`, with an error in the report, for a group whose modules cannot be loaded.
    pub(super) fn loaded<'e>(&self, entry: &'e Entry) -> Option<&'e Group> {
        let load = || {
            let mut group = entry.waiting.lock().take()?;
            if group.load_error().is_some() {
                let (modules, outside, (sender, receiver)) =
                    (self.modules.clone(), self.outside.clone(), std::sync::mpsc::channel());
                BACKGROUND.spawn(async move {
                    _ = modules.load(&mut group, &outside).await;
                    _ = sender.send(group);
                });
                group = receiver.recv().ok()?;
            }
            let Some(error) = group.load_error() else { return Some(group) };
            self.error(Remark::general(format!("the policy group {} cannot be loaded: {error}", group.key())));
            let gap = Gap { namespace: group.tenant().unwrap_or_default().into(), ..Gap::default() };
            self.gaps.lock().push(gap);
            None
        };
        entry.loaded.get_or_init(load).as_ref()
    }

    fn labels_for(&self, object: &Object, namespace: &str) -> BTreeMap<String, String> {
        let name = if object.kind == Kind::Namespace { object.name() } else { namespace };
        let mut labels = self.namespace_labels.get(name).cloned().unwrap_or_else(|| {
            self.note(format!(
                "the namespace {name} is not known, so groups take it to have no labels; add it to the files, or use \
                 --from-cluster"
            ));
            BTreeMap::new()
        });
        labels.insert("kubernetes.io/metadata.name".into(), name.into());
        labels
    }
}
