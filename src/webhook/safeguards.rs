//! Answers reviews with the safeguards' mutations and verdicts.

use bumpalo::Bump;

use super::State;
use super::metrics::Outcome;
use super::response::{self, BUDGET_FOR_FINDINGS, BUDGET_FOR_NOTICES, Response};
use super::review::Review;
use crate::config::{Level, Policy, RuleLevel};
use crate::engine::{self, Context, Request};
use crate::model::edit;
use crate::model::finding::Action;
use crate::model::kind::{self, Kind};

pub struct Safeguards<'s, 'r, 'a> {
    pub state: &'s State,
    pub review: &'s Review<'a>,
    pub response: &'s mut Response<'r>,
}

impl Safeguards<'_, '_, '_> {
    pub fn mutate<'a>(&mut self, request: Request<'_, 'a>, context: Context, arena: &'a Bump) -> Outcome {
        let mutation = engine::mutate(request, context, arena);
        if mutation.edits.is_empty() {
            return Outcome::Allowed;
        }
        self.response.patch(&edit::apply(arena, request.object.node, &mutation.edits).1);
        self.response.warn(mutation.notices.iter().map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_NOTICES);
        Outcome::Mutated
    }

    pub fn validate(&mut self, request: Request, context: Context) -> Outcome {
        let findings = engine::validate(request, context);
        findings.iter().for_each(|finding| self.state.metrics.count_finding(finding.rule, finding.action));
        let with = |action: Action| findings.iter().filter(move |finding| finding.action == action);
        self.response.warn(with(Action::Warn).map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_FINDINGS);
        let mut message = String::with_capacity(with(Action::Deny).map(|finding| finding.message.len() + 32).sum());
        let mut rules: Vec<&str> = Vec::new();
        for finding in with(Action::Deny) {
            response::push_line(&mut message, finding.rule.name(), &finding.message);
            rules.push(finding.rule.name());
        }
        if rules.is_empty() {
            return if self.response.warnings.is_empty() { Outcome::Allowed } else { Outcome::Warned };
        }
        rules.dedup();
        self.deny(message, &rules.join(","));
        Outcome::Denied
    }

    /// An HTTP error would fail open, which would make padding or nesting a way past every rule.
    pub fn refuse_unreadable(&mut self, reason: &str, policy: &Policy) -> Outcome {
        let review = self.review;
        let message = response::line("unreadable", &format!("The safeguards cannot read this object: {reason}"));
        let is_node = kind::classify(review.group, review.kind, &[]).0 == Kind::Node;
        let is_finalizing = !review.old_object.get("metadata").get("deletionTimestamp").is_null()
            && review.object.get("spec") == review.old_object.get("spec");
        let enforces = policy.spec.level() == Level::Enforce || policy.enforces_any(|_| true);
        match policy.ceiling(review.namespace) {
            RuleLevel::Disabled => {}
            // Nodes never fail closed for the cluster's own components, and a finalizer can always be removed.
            RuleLevel::Enforce
                if enforces && !is_finalizing && !(is_node && review.username().starts_with("system:")) =>
            {
                self.deny(message, "unreadable");
            }
            _ => self.response.warnings.push(message),
        }
        Outcome::Unreadable
    }

    fn deny(&mut self, message: String, rules: &str) {
        self.review.log("denied", rules);
        self.response.deny(message);
    }
}
