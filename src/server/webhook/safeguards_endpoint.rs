//! `/mutate` and `/validate`: runs the safeguards, and words their findings as AKS does.

use admission::finding::Action;
use admission::{Admission, Chain, Context, Request, UNREADABLE};
use cluster::registration::Phase;
use safeguards::Safeguards;

use super::metrics::{Metrics, Outcome};
use super::response::{self, BUDGET_FOR_FINDINGS, BUDGET_FOR_NOTICES, Response};
use super::review::Review;

pub fn answer<'a>(
    phase: Phase,
    review: &Review,
    request: &Request<'_, 'a>,
    context: &Context<'a>,
    metrics: &Metrics,
    response: &mut Response,
) {
    let chain = Chain(&[&Safeguards]);
    let admission = match phase {
        Phase::Mutate => chain.mutate(request, context),
        Phase::Validate => chain.validate(request, context),
    };
    // The chain fails only where it reads an object again, which one phase with one policy never does.
    let admission = admission.unwrap_or_default();

    response.patch(&admission.patch);
    response.warn(admission.notices.iter().map(|it| (it.rule.name, it.message.as_str())), BUDGET_FOR_NOTICES);
    let warnings = admission.findings_with(Action::Warn);
    response.warn(warnings.map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_FINDINGS);

    let mut message =
        String::with_capacity(admission.findings_with(Action::Deny).map(|it| it.message.len() + 32).sum());
    let mut rules: Vec<&str> = Vec::new();
    for finding in admission.findings_with(Action::Deny) {
        response::push_line(&mut message, finding.rule.name(), &finding.message);
        rules.push(finding.rule.name());
    }
    if !rules.is_empty() {
        rules.dedup();
        review.log("denied", &rules.join(","));
        response.deny(message);
    }

    for finding in &admission.findings {
        metrics.count_finding(finding);
    }
    metrics.count_review(phase, outcome(&admission, request));
}

fn outcome(admission: &Admission, request: &Request) -> Outcome {
    if request.read_error.is_some() || admission.findings.iter().any(|finding| finding.rule.is(&UNREADABLE)) {
        return Outcome::Unreadable;
    }
    match admission.findings.iter().map(|finding| finding.action).min() {
        Some(Action::Deny) => Outcome::Denied,
        Some(Action::Warn) => Outcome::Warned,
        _ if admission.patch.is_empty() => Outcome::Allowed,
        _ => Outcome::Mutated,
    }
}
