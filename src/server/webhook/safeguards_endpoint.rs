//! `/mutate` and `/validate`: runs the safeguards, and words their findings as AKS does.

use admission::finding::Action;
use admission::{Admission, Chain, Context, Request, UNREADABLE, Verdict};
use cluster::registration::Phase;
use safeguards::{PlatformNamespaces, Safeguards};

use super::metrics::{Metrics, Outcome};
use super::response::{BUDGET_FOR_FINDINGS, BUDGET_FOR_MUTATIONS, Response};
use super::review::Review;

pub fn judge<'a>(phase: Phase, request: &Request<'_, 'a>, context: &Context<'a>) -> Admission<'a> {
    let chain = Chain(&[&PlatformNamespaces, &Safeguards]);
    let admission = match phase {
        Phase::Mutate => chain.mutate(request, context),
        Phase::Validate => chain.validate(request, context),
    };
    // The chain fails only on a field of the wrong type. The object has none, and our own edits add none.
    admission.unwrap_or_default()
}

pub fn answer(
    phase: Phase,
    review: &Review,
    request: &Request,
    admission: &Admission,
    metrics: &Metrics,
    response: &mut Response,
) {
    response.patch(&admission.patch);
    response.warn(admission.mutations.iter().map(|it| (it.rule.name, it.message.as_str())), BUDGET_FOR_MUTATIONS);
    let warnings = admission.findings_with(Action::Warn);
    response.warn(warnings.map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_FINDINGS);

    if admission.verdict() == Verdict::Denied {
        let denials = admission.findings_with(Action::Deny).map(|it| (it.rule.name(), it.message.as_str()));
        let rules = response.deny_with_lines(denials);
        review.log("denied", &rules.join(","));
    }

    for finding in &admission.findings {
        metrics.count_finding(finding);
    }
    metrics.count_review(phase, outcome(admission, request));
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
