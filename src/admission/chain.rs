//! Runs policies in the API server's order: defaults, then every mutation, then every validation.

use std::collections::HashMap;

use model::edit;
use model::node::Node;
use model::object::{Body, Object};
use model::view::ViewResult;

use crate::controllers::{self, Creation};
use crate::defaults::{self, with_defaults};
use crate::feature_gates::without_unknown_fields;
use crate::finding::{Action, Finding};
use crate::rule::{Category, Rule};
use crate::{Admission, Attributes, Context, Operation, Origin, Policy, Request, deletion};

/// An error from any method means that the object, or what a mutation made of it, has a field of the wrong type.
#[derive(Clone, Copy)]
pub struct Chain<'c>(pub &'c [&'c dyn Policy]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phases {
    Mutating,
    Validating,
    Both,
}

impl Chain<'_> {
    /// What the API server does with a request.
    pub fn admit<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        self.run(Phases::Both, request, context)
    }

    /// The first half of `admit`, for the mutating webhook.
    pub fn mutate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        self.run(Phases::Mutating, request, context)
    }

    /// The second half of `admit`, for the validating webhooks.
    pub fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        self.run(Phases::Validating, request, context)
    }

    /// Admits the object, and then what Kubernetes' controllers would make from it.
    pub fn predict<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        let mut admission = self.admit(request, context)?;
        self.admit_creations(request, request.old.is_none(), context, &mut admission)?;
        Ok(admission)
    }

    /// As `predict`, for an object that stays as it is: it is validated and not mutated.
    pub fn audit<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        let mut admission = self.validate(request, context)?;
        self.admit_creations(request, request.old.is_none(), context, &mut admission)?;
        Ok(admission)
    }

    /// Only what the controllers would make from a stored workload, which is not sent again itself.
    pub fn predict_creations<'a>(
        &self,
        workload: &Request<'_, 'a>,
        context: &Context<'a>,
    ) -> ViewResult<Admission<'a>> {
        let mut admission = Admission { object: workload.object.node, ..Admission::default() };
        self.admit_creations(workload, false, context, &mut admission)?;
        Ok(admission)
    }

    fn matching(&self, attributes: &Attributes, context: &Context) -> impl Iterator<Item = &dyn Policy> {
        self.0.iter().copied().filter(|policy| policy.matches(attributes, context))
    }

    fn run<'a>(&self, phases: Phases, request: &Request<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
        let mut admission = Admission { object: request.object.node, ..Admission::default() };
        if deletion::is_finished_by(request) {
            return Ok(admission);
        }
        if let Some(error) = request.read_error {
            // What a policy would match on may be among the missing parts, so every one is asked.
            for policy in self.0 {
                policy.validate_unreadable(error, request, context, &mut admission);
            }
            return Ok(admission);
        }

        let policies = bumpalo::collections::Vec::from_iter_in(self.matching(request, context), context.arena);
        let needs_defaults = matches!(request.origin, Origin::Manifest | Origin::Template { .. })
            && (defaults::always_matter(request) || policies.iter().any(|policy| policy.needs_defaults()));
        let as_server_keeps = |tree| without_unknown_fields(tree, request, phases != Phases::Validating, context);
        let read = |tree: Node<'a>| read_object(as_server_keeps(tree).unwrap_or(tree), request, context);
        // `None` while the policies can be given the request's own object.
        let mut changed: Option<Object> = None;
        if needs_defaults {
            changed = Some(read(with_defaults(request.object, context.arena))?);
        } else if let Some(kept) = as_server_keeps(request.object.node) {
            changed = Some(read_object(kept, request, context)?);
        }

        if phases != Phases::Validating {
            for (index, policy) in policies.iter().enumerate() {
                let earlier_edits = admission.edits.len();
                match &changed {
                    Some(object) => policy.mutate(&request.with_object(object), context, &mut admission),
                    None => policy.mutate(request, context, &mut admission),
                }
                if admission.edits.len() == earlier_edits {
                    continue;
                }
                if needs_defaults {
                    let (after, _) = edit::apply(context.arena, admission.object, &admission.edits[earlier_edits..]);
                    let before = read(admission.object)?;
                    admission.edits.extend(defaults::to_write_out(&before, &read(after)?, context.arena));
                }
                let (tree, mut patch) = edit::apply(context.arena, admission.object, &admission.edits[earlier_edits..]);
                admission.object = tree;
                admission.patch.append(&mut patch);
                let is_last_step = phases == Phases::Mutating && index + 1 == policies.len();
                if !is_last_step {
                    let mutated = read(tree)?;
                    changed = Some(if needs_defaults {
                        read(defaults::after_mutation(&mutated, context.arena))?
                    } else {
                        mutated
                    });
                }
            }
        }

        if phases != Phases::Mutating {
            let changed_request = changed.as_ref().map(|object| request.with_object(object));
            for policy in &policies {
                policy.validate(changed_request.as_ref().unwrap_or(request), context, &mut admission);
            }
        }
        Ok(admission)
    }

    /// Kubernetes accepts a workload whose Pods it will refuse, and the rollout then stalls. This finds that out first.
    fn admit_creations<'a>(
        &self,
        workload: &Request<'_, 'a>,
        is_judged_as_new: bool,
        context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) -> ViewResult<()> {
        let Some(template) = workload.object.pod() else { return Ok(()) };
        for controller in controllers::of(workload.kind) {
            let attributes = Attributes {
                kind: controller.kind,
                api_version: controller.api_version,
                kind_name: controller.kind_name,
                namespace: workload.namespace,
                operation: Operation::Create,
                user: controller.user(),
                origin: Origin::Template { is_judged_as_new },
            };
            if self.matching(&attributes, context).next().is_none() {
                continue;
            }
            let stored = admission.object;
            for creation in controller.creations(workload.object, stored, template, context.arena) {
                let object =
                    read_object(creation.tree, &attributes, context).map_err(|error| error.under(&creation.source))?;
                let request = Request::new(&object, None, attributes.namespace, attributes.user, attributes.origin);
                let mut of_creation = self.admit(&request, context)?;
                admission.has_custom_policy |= of_creation.has_custom_policy;
                admission.notes.append(&mut of_creation.notes);
                add_findings(of_creation.findings, &object, &creation, workload.object, &mut admission.findings);
            }
        }
        Ok(())
    }
}

fn read_object<'a>(tree: Node<'a>, attributes: &Attributes<'a>, context: &Context<'a>) -> ViewResult<Object<'a>> {
    let mut object = Object::read_as(tree, attributes.api_version, attributes.kind_name, &context.config.custom_kinds)?;
    if let (Origin::Template { .. }, Body::Workload { pod, .. }) = (attributes.origin, &mut object.body) {
        pod.awaits_injection = true;
    }
    Ok(object)
}

/// Reports a controller's creation under its workload, at the fields that it is made from.
fn add_findings<'a>(
    of_creation: Vec<Finding<'a>>,
    created: &Object<'a>,
    creation: &Creation<'a>,
    workload: &Object<'a>,
    findings: &mut Vec<Finding<'a>>,
) {
    // A warning goes to the controller, and nobody sees it.
    let mut new = of_creation;
    new.retain(|finding| matches!(finding.action, Action::Deny | Action::Audit));
    if new.is_empty() {
        return;
    }
    let known: HashMap<String, Action> = findings.iter().map(|it| (it.identity(workload), it.action)).collect();
    for mut finding in new {
        finding.path = creation.path_in_workload(&finding.path);
        if known.get(&finding.identity(workload)) == Some(&finding.action) {
            continue;
        }
        if finding.made_kind.is_none() {
            finding.message = format!("{} (in its {}s)", finding.message, created.kind_name);
            finding.made_kind = Some(created.kind_name);
        }
        // The refusal of its Pods comes before the same plugin's mere warnings about the workload.
        let is_same_plugin = |known: &Finding| {
            known.rule == finding.rule
                && matches!(finding.rule.built_in(), Some(Rule { category: Category::Plugin(_), .. }))
        };
        let position = findings.iter().position(|known| is_same_plugin(known) && known.action > finding.action);
        findings.insert(position.unwrap_or(findings.len()), finding);
    }
}
