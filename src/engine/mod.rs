//! The one place where verdicts are made. It does no I/O: all that it knows comes in through [`Context`].

pub mod admission;
mod origin;
#[cfg(test)]
mod tests;
pub mod tightening;
mod update;

use bumpalo::Bump;
use jiff::Timestamp;
use serde::Serialize;

use self::origin::Origin;
use crate::config::{Policy, PssLevel, RuleLevel, Sender};
use crate::model::edit::{self, Operation};
use crate::model::facts::Facts;
use crate::model::finding::{Action, ContainerRef, Finding};
use crate::model::node::Node;
use crate::model::object::Object;
use crate::model::rule::{Explanation, Rule};
use crate::model::view::Shaped;
use crate::mutators::{self, Mutation, Notice};
use crate::pod_security;
use crate::safeguards::{self, Input};

#[derive(Clone, Copy)]
pub struct Request<'r, 'a> {
    pub object: &'r Object<'a>,
    /// The stored object, on an update.
    pub old: Option<&'r Object<'a>>,
    /// "" for a cluster-scoped object.
    pub namespace: &'r str,
    pub sender: Sender,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub facts: &'a Facts,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Denied,
    Warned,
    Allowed,
    Excluded,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["denied", "warned", "allowed", "excluded"][self as usize]
    }

    pub fn of(actions: impl Iterator<Item = Action>) -> Self {
        match actions.min() {
            Some(Action::Deny) => Self::Denied,
            Some(Action::Warn) => Self::Warned,
            _ => Self::Allowed,
        }
    }
}

/// What the cluster would do with a request.
#[derive(Debug)]
pub struct Evaluation<'a> {
    pub verdict: Verdict,
    /// Those left after mutation.
    pub findings: Vec<Finding<'a>>,
    pub notices: Vec<Notice>,
    pub edits: Vec<edit::Edit<'a>>,
    pub patch: Vec<Operation<'a>>,
    /// The object as it would be stored.
    pub mutated: Node<'a>,
}

/// Mutates, validates the result and predicts Pod Security Admission: all that the API server would do, in one call.
pub fn evaluate<'a>(request: Request<'_, 'a>, context: Context<'a>, arena: &'a Bump) -> Shaped<Evaluation<'a>> {
    let Mutation { edits, notices } = mutate(request, context, arena);
    if edits.is_empty() {
        return Ok(Evaluation { notices, ..inspect(request, context) });
    }
    let (object, kinds) = (request.object, &context.policy.custom_kinds);
    let (mutated, patch) = edit::apply(arena, object.node, &edits);
    let object = Object::read_as(mutated, object.api_version, object.kind_name, kinds)?;
    Ok(Evaluation { notices, edits, patch, ..inspect(Request { object: &object, ..request }, context) })
}

/// Judges an object as it is, with no mutation.
pub fn inspect<'a>(request: Request<'_, 'a>, context: Context) -> Evaluation<'a> {
    let mut findings = validate(request, context);
    findings.extend(admission::predict(request, context));
    let verdict = match findings.is_empty() && context.policy.excludes(request.namespace) {
        true => Verdict::Excluded,
        false => Verdict::of(findings.iter().map(|finding| finding.action)),
    };
    Evaluation {
        verdict,
        findings,
        notices: Vec::new(),
        edits: Vec::new(),
        patch: Vec::new(),
        mutated: request.object.node,
    }
}

pub fn mutate<'a>(request: Request<'_, 'a>, context: Context, arena: &'a Bump) -> Mutation<'a> {
    let is_mutable = context.policy.ceiling(request.namespace) == RuleLevel::Enforce
        && request.object.kind.is_judged()
        && Origin::of(request).may_be_mutated(request.object)
        && !update::keeps_pod_spec(request);
    if !is_mutable {
        return Mutation::default();
    }
    let exemptions = context.policy.exemptions.for_object(request.object, request.namespace, context.now);
    let is_enforced = |rule: Rule, container: Option<ContainerRef<'a>>| {
        context.policy.rule_level(rule) == RuleLevel::Enforce && !exemptions.cover(rule, container)
    };
    mutators::run(&input(request, context), &is_enforced, arena)
}

pub fn validate<'a>(request: Request<'_, 'a>, context: Context) -> Vec<Finding<'a>> {
    let (policy, origin) = (context.policy, Origin::of(request));
    let ceiling = policy.ceiling(request.namespace);
    if ceiling == RuleLevel::Disabled || !request.object.kind.is_judged() {
        return Vec::new();
    }
    let level = |rule: Rule| policy.rule_level(rule).min(ceiling).min(origin.ceiling(rule));
    let is_wanted = |rule: Rule| level(rule) != RuleLevel::Disabled;
    let mut findings = find(&input(request, context), is_wanted);
    let exemptions = policy.exemptions.for_object(request.object, request.namespace, context.now);
    for finding in &mut findings {
        if exemptions.cover(finding.rule, finding.container) {
            finding.action = Action::Exempt;
        } else if level(finding.rule) == RuleLevel::Warn {
            finding.action = Action::Warn;
        }
    }
    if let Some(old) = request.old {
        let stored_findings = || find(&input(Request { object: old, ..request }, context), is_wanted);
        update::forgive(request.object, old, policy, stored_findings, &mut findings);
    }
    findings
}

/// One rule's findings, with no level, exclusion or exemption applied.
pub fn check<'a>(rule: Rule, request: Request<'_, 'a>, context: Context) -> Vec<Finding<'a>> {
    find(&input(request, context), |candidate| candidate == rule)
}

/// Whether a rule can have a finding at all under a policy.
pub fn is_checked(rule: Rule, policy: &Policy) -> bool {
    policy.rule_level(rule) != RuleLevel::Disabled
        && pod_security::level_of(rule).is_none_or(|level| level <= policy.spec.pss_level())
        && (rule != Rule::AllowedImages || !policy.allowed_images.is_empty())
}

pub fn explanation(rule: Rule) -> &'static Explanation {
    match (rule as usize).checked_sub(safeguards::ALL.len()) {
        Some(index) => pod_security::ALL.get(index).map_or(&admission::EXPLANATION, |check| &check.explanation),
        None => &safeguards::ALL[rule as usize].explanation,
    }
}

fn input<'i, 'a>(request: Request<'i, 'a>, context: Context<'i>) -> Input<'i, 'a> {
    let Request { object, old, namespace, sender } = request;
    Input { object, old, namespace, sender, policy: context.policy, facts: context.facts }
}

fn find<'a>(input: &Input<'_, 'a>, is_wanted: impl Fn(Rule) -> bool) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    let applies = |rule: Rule| rule.can_judge(input.object.kind) && is_wanted(rule);
    for safeguard in safeguards::ALL.iter().filter(|safeguard| applies(safeguard.explanation.rule)) {
        (safeguard.check)(input, &mut findings);
    }
    let (level, version) = (input.policy.spec.pss_level(), input.policy.spec.pod_security_standards_version);
    if let Some(pod) = input.object.pod().filter(|_| level != PssLevel::Privileged) {
        pod_security::check(&pod_security::Scope { pod, level, version, as_pod: true }, is_wanted, &mut findings);
    }
    findings
}
