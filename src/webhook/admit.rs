//! From the bytes of a review to the bytes of its answer.

use std::cell::RefCell;
use std::time::Instant;

use bumpalo::Bump;

use super::State;
use super::metrics::Outcome;
use super::response::{self, BUDGET_FOR_FINDINGS, BUDGET_FOR_NOTICES, Response};
use super::review::Review;
use crate::cluster::canary;
use crate::cluster::registration::Phase;
use crate::config::{self, Level, Policy, RuleLevel};
use crate::engine::{self, Context, Request};
use crate::model::edit;
use crate::model::finding::{Action, Finding};
use crate::model::kind::{self, Kind};
use crate::model::node::Node;
use crate::model::object::Object;
use crate::model::text::printable;

/// An arena that one large review has grown past this is given back.
const KEPT_ARENA: usize = 1 << 20;

thread_local! {
    static ARENA: RefCell<Bump> = RefCell::default();
}

pub struct Call {
    pub phase: Phase,
    /// The generation of the configuration that the API server's registration was made from.
    pub generation: Option<i64>,
}

/// `cut_short` says why `body` is only the start of the review. An error means that there is no `uid` to answer to.
pub fn admit(state: &State, call: &Call, body: &[u8], cut_short: Option<String>) -> Result<Vec<u8>, String> {
    let started = Instant::now();
    let answer = ARENA.with_borrow_mut(|arena| {
        let answer = answer(state, call, body, cut_short, arena);
        if arena.allocated_bytes() > KEPT_ARENA {
            *arena = Bump::new()
        } else {
            arena.reset()
        }
        answer
    });
    state.metrics.duration.observe(started.elapsed().as_secs_f64());
    answer
}

fn answer(state: &State, call: &Call, body: &[u8], cut_short: Option<String>, arena: &Bump) -> Result<Vec<u8>, String> {
    let mut review = Review::decode(body, arena);
    let error = cut_short.or(review.error.take());
    if review.uid.is_empty() {
        return Err(error.unwrap_or_else(|| "it has no request.uid".into()));
    }
    let mut response = Response::allow(review.uid);
    let policy = state.policy.load();
    if review.group == config::GROUP {
        let generation = state.generation().min(call.generation.unwrap_or(i64::MAX));
        response.warnings.push(canary::answer(call.phase.name(), generation));
    } else if let Some(policy) = policy.as_deref() {
        let mut admission = Admission { state, policy, review: &review, arena, response: &mut response };
        let judged = error.map_or_else(|| admission.judge(call.phase), Err);
        state.metrics.count_review(call.phase, judged.unwrap_or_else(|reason| admission.refuse_unreadable(&reason)));
    }
    Ok(response.encode())
}

struct Admission<'s, 'r, 'a> {
    state: &'a State,
    policy: &'a Policy,
    review: &'s Review<'a>,
    arena: &'a Bump,
    response: &'s mut Response<'r>,
}

impl<'a> Admission<'_, '_, 'a> {
    fn judge(&mut self, phase: Phase) -> Result<Outcome, String> {
        let (review, policy) = (self.review, self.policy);
        let is_ignored = matches!(review.operation, "DELETE" | "CONNECT")
            || !matches!(review.subresource, "" | "ephemeralcontainers");
        if is_ignored || policy.excludes(review.namespace) {
            return Ok(Outcome::Allowed);
        }
        let (api_version, kind_name) = match review.kind {
            "" => (review.object.str("apiVersion"), review.object.str("kind")),
            kind => (bumpalo::format!(in self.arena, "{}/{}", review.group, review.version).into_bump_str(), kind),
        };
        let read = |node: Node<'a>| Object::read_as(node, api_version, kind_name, &policy.custom_kinds);
        let object = read(review.object).map_err(|error| error.to_string())?;
        // A stored object that cannot be read is no excuse for the new one, which is then judged as if created.
        let old = read(review.old_object).ok();
        let namespace = if review.namespace.is_empty() || object.kind.is_cluster_scoped() {
            object.namespace_or("default")
        } else {
            review.namespace
        };
        let sender = policy.senders.classify(review.username(), review.groups());
        let request = Request { object: &object, old: old.as_ref(), namespace, sender };
        let facts = self.state.facts();
        let context = Context { policy, facts: &facts, now: jiff::Timestamp::now() };
        if phase == Phase::Validate {
            return Ok(self.report(&engine::validate(request, context)));
        }
        let mutation = engine::mutate(request, context, self.arena);
        if mutation.edits.is_empty() {
            return Ok(Outcome::Allowed);
        }
        self.response.patch(&edit::apply(self.arena, object.node, &mutation.edits).1);
        self.response.warn(mutation.notices.iter().map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_NOTICES);
        Ok(Outcome::Mutated)
    }

    fn report(&mut self, findings: &[Finding]) -> Outcome {
        findings.iter().for_each(|finding| self.state.metrics.count_finding(finding.rule, finding.action));
        let with = |action: Action| findings.iter().filter(move |finding| finding.action == action);
        self.response.warn(with(Action::Warn).map(|it| (it.rule.name(), it.message.as_str())), BUDGET_FOR_FINDINGS);
        let mut message = String::with_capacity(with(Action::Deny).map(|finding| finding.message.len() + 32).sum());
        let mut rules: Vec<&str> = Vec::new();
        for finding in with(Action::Deny) {
            message.extend([
                if message.is_empty() { "[" } else { "\n[" },
                finding.rule.name(),
                "] ",
                &printable(&finding.message),
            ]);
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
    fn refuse_unreadable(&mut self, reason: &str) -> Outcome {
        let (review, policy) = (self.review, self.policy);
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
        let review = self.review;
        let short = |text: &'a str| &text[..text.floor_char_boundary(253)];
        let name = if review.name.is_empty() { review.object.get("metadata").str("generateName") } else { review.name };
        let (kind, namespace, user) = (short(review.kind), short(review.namespace), short(review.username()));
        tracing::info!(kind, namespace, name = short(name), user, operation = short(review.operation), rules, "denied");
        self.response.deny(message);
    }
}
