//! Runs the rules, and decides what follows from their findings: by level, exemption, author and stored object.

use admission::config::{PssLevel, RuleLevel};
use admission::finding::{Action, Finding};
use admission::rule::Rule;
use admission::{Admission, Attributes, Context, Origin, Policy, ReadError, Request, Sender, UNREADABLE};
use model::kind::Kind;
use model::path::FieldPath;

use crate::authorship::Authorship;
use crate::rules::SAFEGUARDS;
use crate::{MutatorOutput, RuleInput, all_rules, recovery, update};

pub struct Safeguards;

impl Policy for Safeguards {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        // Skip the Pods that are predicted from a workload which was just judged. Its template gave the same findings.
        attributes.origin != Origin::Template { is_judged_as_new: true }
            && all_rules().iter().any(|rule| judges(rule, attributes))
            && context.config.strictest_level_in(attributes.namespace) != RuleLevel::Disabled
            && !context.environment.cluster_state().belongs_to_platform(attributes.namespace)
    }

    fn mutate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let config = context.config;
        let input = rule_input(request, context);
        let may_be_mutated = config.strictest_level_in(request.namespace) == RuleLevel::Enforce
            && !request.old.is_some_and(|old| request.object.keeps_pod_spec_of(old))
            && Authorship::of(request, input.sender, context.environment).may_be_mutated(request.object);
        if !may_be_mutated {
            return;
        }
        let exemptions = config.exemptions.for_object(request.object, request.namespace, context.environment);
        let earlier_edits = admission.edits.len();
        let earlier_notices = admission.mutations.len();
        for safeguard in SAFEGUARDS {
            let (rule, Some(mutator)) = (safeguard.rule, safeguard.mutator) else { continue };
            let is_enforced = config.rule_level(rule) == RuleLevel::Enforce && (safeguard.is_configured)(config);
            if is_enforced && judges(rule, request) && !exemptions.cover(rule, None) {
                mutator(&input, &mut MutatorOutput { arena: context.arena, rule, exemptions: &exemptions, admission });
            }
        }
        if admission.edits.len() > earlier_edits && recovery::is_recovery(request, context.environment) {
            admission.edits.truncate(earlier_edits);
            admission.mutations.truncate(earlier_notices);
        }
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let config = context.config;
        let input = rule_input(request, context);
        let in_namespace = config.strictest_level_in(request.namespace);
        let authorship = Authorship::of(request, input.sender, context.environment);
        let level = |rule: &Rule| config.rule_level(rule).min(in_namespace).min(authorship.strictest_level(rule));
        let is_wanted =
            |rule: &Rule| level(rule) != RuleLevel::Disabled && judges(rule, request) && !context.is_past_deadline();

        let mut findings = find(&input, is_wanted);
        let exemptions = config.exemptions.for_object(request.object, request.namespace, context.environment);
        for finding in &mut findings {
            let Some(rule) = finding.rule.built_in() else { continue };
            if context.is_past_deadline() {
                break;
            } else if exemptions.cover(rule, finding.container) {
                finding.action = Action::Exempt;
            } else if level(rule) == RuleLevel::Warn {
                finding.action = Action::Warn;
            }
        }
        if let Some(old) = request.old {
            let stored_findings = || find(&RuleInput { object: old, ..input }, is_wanted);
            update::allow_existing(request.object, old, config, stored_findings, &mut findings);
        }
        if findings.iter().any(|it| recovery::is_spared(it, request))
            && recovery::is_recovery(request, context.environment)
        {
            for finding in findings.iter_mut().filter(|it| recovery::is_spared(it, request)) {
                finding.action = Action::Warn;
            }
        }

        if context.is_past_deadline() {
            // Some rules have been skipped, and silence would admit the object when the API server times out.
            refuse("The safeguards ran out of time to judge this object".into(), request, context, admission);
        } else if admission.findings.is_empty() {
            admission.findings = findings;
        } else {
            admission.findings.append(&mut findings);
        }
    }

    fn validate_unreadable<'a>(
        &self,
        error: &ReadError,
        request: &Request<'_, 'a>,
        context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) {
        refuse(format!("The safeguards cannot read this object: {error}"), request, context, admission);
    }
}

/// One rule's findings, with no level, exclusion or exemption applied.
pub fn check_one<'a>(rule: &Rule, request: &Request<'_, 'a>, sender: Sender, context: &Context) -> Vec<Finding<'a>> {
    let input = RuleInput { sender, ..rule_input(request, context) };
    find(&input, |candidate| candidate == rule && judges(rule, request))
}

fn judges(rule: &Rule, attributes: &Attributes) -> bool {
    rule.judges(attributes.kind, attributes.api_version, attributes.kind_name)
}

fn rule_input<'i, 'a>(request: &'i Request<'_, 'a>, context: &Context<'i>) -> RuleInput<'i, 'a> {
    RuleInput {
        object: request.object,
        old: request.old,
        namespace: request.namespace,
        sender: Sender::of(request, context.config),
        config: context.config,
        environment: context.environment,
    }
}

fn find<'a>(input: &RuleInput<'_, 'a>, is_wanted: impl Fn(&Rule) -> bool) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for safeguard in SAFEGUARDS {
        if is_wanted(safeguard.rule) && (safeguard.is_configured)(input.config) {
            (safeguard.check)(input, &mut findings);
        }
    }
    let level = input.config.spec.pss_level();
    if let Some(pod) = input.object.pod()
        && level != PssLevel::Privileged
    {
        let version = input.config.spec.pod_security_standards_version;
        let scope = pod_security::Scope::new(pod, level, version, true, input.environment);
        for check in pod_security::CHECKS.iter().filter(|check| is_wanted(check.rule)) {
            check.run(&scope, &mut findings);
        }
    }
    findings
}

/// For an object that could not be judged. It is denied where anything is enforced.
fn refuse(message: String, request: &Request, context: &Context, admission: &mut Admission) {
    let level = context.config.strictest_level_in(request.namespace);
    if level == RuleLevel::Disabled {
        return;
    }
    // Nodes never fail closed for the cluster's own components.
    let is_node_component = request.kind == Kind::Node
        && !matches!(Sender::of(request, context.config), Sender::Person | Sender::ServiceAccount | Sender::Unknown);
    let is_enforced = level == RuleLevel::Enforce && context.config.enforces_any_rule();
    let action = if is_enforced && !is_node_component { Action::Deny } else { Action::Warn };
    admission.findings.push(Finding { action, ..Finding::new(&UNREADABLE, FieldPath::default(), message) });
}
