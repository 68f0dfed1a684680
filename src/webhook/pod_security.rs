//! Answers reviews as Pod Security Admission.

use std::time::Duration;

use bumpalo::Bump;

use super::State;
use super::response::{Details, Response};
use super::review::Review;
use crate::cluster::{ResourceType, Selection};
use crate::config::Policy;
use crate::config::admission::{AUDIT, ENFORCE, LabelError, Standard, WARN};
use crate::engine::admission::{Decision, Enforcer, Judgement, refusing_errors};
use crate::engine::tightening::{ExistingPods, Relabelling, relabelling};
use crate::engine::{Context, Request};
use crate::groups::Cause;
use crate::model::facts::Facts;
use crate::model::json::{JsonReader, node_from_value};
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::text::printable;

const MAX_LOOKUP: Duration = Duration::from_secs(1);

/// Something to fetch from the API server before a review can be answered.
#[derive(Debug)]
pub enum Need {
    Namespace(String),
    Pods(String, Standard),
}

/// The outcome of a [`Need`].
pub enum Fetched {
    /// Facts about that namespace alone, or why there are none.
    Namespace(Result<Box<Facts>, String>),
    Warnings(Vec<String>),
}

pub struct PodSecurity<'s, 'r, 'a> {
    pub state: &'s State,
    pub enforcer: Enforcer,
    pub review: &'s Review<'a>,
    pub fetched: Option<&'s Fetched>,
    pub response: &'s mut Response<'r>,
}

impl PodSecurity<'_, '_, '_> {
    pub fn judge(&mut self, request: Request, context: Context) -> Result<(), Need> {
        if request.object.kind == Kind::Namespace {
            return self.judge_namespace(request, context.policy);
        }
        let facts = match self.fetched {
            Some(Fetched::Namespace(Ok(facts))) => facts,
            Some(Fetched::Namespace(Err(cause))) => {
                self.fail(format!("failed to lookup namespace {:?}: {cause}", request.namespace));
                return Ok(());
            }
            _ if self.state.cluster.get().is_some() && context.facts.security_labels(request.namespace).is_none() => {
                return Err(Need::Namespace(request.namespace.into()));
            }
            _ => context.facts,
        };
        match self.enforcer.decide(request, self.review.username(), Context { facts, ..context }) {
            Decision::Ignored => {}
            Decision::Exempt(cause) => {
                self.state.metrics.pod_security.count_exemption(self.review);
                self.response.annotate("exempt", cause.into());
            }
            Decision::Judged(judgement) => self.report(&judgement, facts.server_minor),
        }
        Ok(())
    }

    /// Only a Pod is refused for an error: a workload's Pods will come this way themselves.
    pub fn fail(&mut self, cause: String) {
        self.state.metrics.pod_security.count_error(true, self.review);
        if self.review.kind == "Pod" {
            self.deny(printable(&cause).into_owned());
        }
        self.response.annotate("error", cause);
    }

    fn deny(&mut self, message: String) {
        self.review.log("denied", crate::model::rule::Rule::Admission.name());
        self.response.deny(message);
    }

    fn report(&mut self, judgement: &Judgement, server_minor: Option<u32>) {
        let (metrics, review) = (&self.state.metrics.pod_security, self.review);
        if !judgement.label_errors.is_empty() && self.enforcer == Enforcer::StandIn {
            metrics.count_error(false, review);
            self.response
                .annotate("error", format!("Failed to parse policy: {}", LabelError::join(&judgement.label_errors)));
        }
        for (mode, standard) in judgement.standards.0.into_iter().enumerate() {
            let message = judgement.message(mode).map(|message| printable(&message).into_owned());
            let is_enforcing = mode == ENFORCE && review.kind == "Pod";
            if is_enforcing || message.is_some() {
                metrics.count_evaluation(message.is_none(), standard, mode, server_minor, review);
            }
            if is_enforcing {
                let is_idle = judgement.standards.are_privileged() && judgement.label_errors.is_empty();
                self.response
                    .annotate("enforce-policy", if is_idle { Standard::default() } else { standard }.to_string());
            }
            match (mode, message) {
                (_, None) => {}
                (AUDIT, Some(message)) => self.response.annotate("audit-violations", message),
                (WARN, Some(message)) => self.response.warnings.push(message),
                (_, Some(message)) => self.deny(format!("pods {:?} is forbidden: {message}", review.name)),
            }
        }
    }

    fn judge_namespace(&mut self, Request { object, old, .. }: Request, policy: &Policy) -> Result<(), Need> {
        let (name, errors) = (object.metadata.name, refusing_errors(object, old));
        if !errors.is_empty() {
            let cause = |it: &LabelError| Cause { reason: "FieldValueInvalid", field: it.field(), message: it.cause() };
            let causes = errors.iter().map(cause).collect();
            let details = Details { group: "", kind: "Namespace".into(), name: name.into(), causes };
            let message = format!("Namespace {name:?} is invalid: {}", LabelError::join(&errors));
            self.response.refuse(422, "Invalid", message, Some(details));
            return Ok(());
        }
        match (relabelling(object, old, policy), self.fetched) {
            (Relabelling::Unremarkable, _) => {}
            (Relabelling::Pointless(warning), _) => self.response.warnings.push(warning),
            (Relabelling::Tightened(_), Some(Fetched::Warnings(warnings))) => {
                self.response.warnings.clone_from(warnings)
            }
            (Relabelling::Tightened(standard), _) => return Err(Need::Pods(name.into(), standard)),
        }
        Ok(())
    }
}

impl Need {
    pub async fn fetch(self, state: &State) -> Fetched {
        match self {
            Self::Namespace(name) => Fetched::Namespace(namespace_facts(&name, state).await),
            Self::Pods(namespace, standard) => {
                Fetched::Warnings(existing_pod_warnings(&namespace, standard, state).await)
            }
        }
    }
}

/// Not put in the cache, where it could overwrite a newer event.
async fn namespace_facts(name: &str, state: &State) -> Result<Box<Facts>, String> {
    let (cluster, address) =
        (state.cluster.get().ok_or("there is no cluster")?, ResourceType::of(Kind::Namespace).at("", name));
    let found = tokio::time::timeout(MAX_LOOKUP, cluster.get(&address)).await.map_err(|error| error.to_string())?;
    let (namespace, arena) = (found.map_err(|error| error.to_string())?.ok_or("it does not exist")?, Bump::new());
    let mut facts = Facts::default();
    facts.server_minor = state.facts().server_minor;
    facts.learn("", &Object::read(node_from_value(&arena, &namespace), &[]).map_err(|error| error.to_string())?);
    Ok(facts.into())
}

async fn existing_pod_warnings(namespace: &str, standard: Standard, state: &State) -> Vec<String> {
    let (Some(cluster), Some(policy)) = (state.cluster.get(), state.policy.load_full()) else { return Vec::new() };
    let (mut pods, mut unseen, collection) =
        (ExistingPods::new(standard), None, ResourceType::of(Kind::Pod).at(namespace, ""));
    let listing = cluster.for_each_page(&collection, Selection::default(), |items, remaining| {
        let (arena, facts) = (Bump::new(), state.facts());
        let nodes = items.iter().filter_map(|item| JsonReader::for_api(&arena, usize::MAX).read(item.get()).ok());
        for pod in nodes.filter_map(|node| Object::read_as(node, "v1", "Pod", &[]).ok()) {
            pods.add(&pod, Context { policy: &policy, facts: &facts, now: jiff::Timestamp::now() });
        }
        unseen = Some(remaining);
    });
    _ = tokio::time::timeout(MAX_LOOKUP, listing).await;
    unseen.map_or_else(
        || vec!["failed to list pods while checking new PodSecurity enforce level".into()],
        |unseen| pods.warnings(namespace, unseen),
    )
}
