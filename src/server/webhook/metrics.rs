//! Prometheus metrics. The safeguards' series are made at the start, so counting takes no lock.

use admission::finding::{Action, Finding};
use admission::rule::Rule;
use cluster::registration::Phase;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::audit_metrics::AuditMetrics;
use super::pod_security_metrics::PodSecurityMetrics;

type StaticFamily = Family<[(&'static str, &'static str); 2], Counter>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    Warned,
    Mutated,
    Denied,
    Unreadable,
}

const OUTCOMES: [(Outcome, &str); 5] = [
    (Outcome::Allowed, "allowed"),
    (Outcome::Warned, "warned"),
    (Outcome::Mutated, "mutated"),
    (Outcome::Denied, "denied"),
    (Outcome::Unreadable, "unreadable"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupOutcome {
    Allowed,
    Denied,
    Monitored,
    Error,
}

const GROUP_OUTCOMES: [(GroupOutcome, &str); 4] = [
    (GroupOutcome::Allowed, "allowed"),
    (GroupOutcome::Denied, "denied"),
    (GroupOutcome::Monitored, "monitored"),
    (GroupOutcome::Error, "error"),
];

/// A few series of one family, each under the value that it counts.
#[derive(Debug)]
pub struct Counters<K>(Vec<(K, Counter)>);

impl<K: PartialEq> Counters<K> {
    pub fn count(&self, key: K) {
        if let Some((_, counter)) = self.0.iter().find(|(known, _)| *known == key) {
            counter.inc();
        }
    }
}

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    reviews: Counters<(Phase, Outcome)>,
    findings: Counters<(&'static Rule, Action)>,
    groups: Family<[(&'static str, String); 2], Counter>,
    pub pod_security: PodSecurityMetrics,
    pub audit: AuditMetrics,
    pub duration: Histogram,
    pub bad_requests: Counter,
    pub generation: Gauge,
    pub certificate_expiry: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let reviews = StaticFamily::default();
        let findings = StaticFamily::default();
        let mut metrics = Self {
            registry: Registry::default(),
            reviews: review_counters(&reviews),
            findings: finding_counters(&findings),
            groups: Family::default(),
            pod_security: PodSecurityMetrics::default(),
            audit: AuditMetrics::default(),
            duration: Histogram::new(exponential_buckets(0.000_025, 4.0, 9)),
            bad_requests: Counter::default(),
            generation: Gauge::default(),
            certificate_expiry: Gauge::default(),
        };
        metrics.pod_security.register(metrics.registry.sub_registry_with_prefix("pod_security"));
        let registry = metrics.registry.sub_registry_with_prefix("safeguards");
        registry.register("reviews", "Admission reviews answered", reviews);
        registry.register("group_reviews", "Reviews answered for policy groups", metrics.groups.clone());
        registry.register_collector(Box::new(metrics.audit.clone()));
        registry.register("findings", "Violations found while validating", findings);
        registry.register(
            "review_duration_seconds",
            "Time to decode, judge and answer a review",
            metrics.duration.clone(),
        );
        registry.register("bad_requests", "Requests that were not admission reviews", metrics.bad_requests.clone());
        registry.register(
            "configuration_generation",
            "The generation of the loaded configuration",
            metrics.generation.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            metrics.certificate_expiry.clone(),
        );
        metrics
    }
}

fn review_counters(family: &StaticFamily) -> Counters<(Phase, Outcome)> {
    let mut counters = Vec::new();
    for phase in Phase::BOTH {
        for (outcome, name) in OUTCOMES {
            counters
                .push(((phase, outcome), family.get_or_create_owned(&[("phase", phase.name()), ("outcome", name)])));
        }
    }
    Counters(counters)
}

fn finding_counters(family: &StaticFamily) -> Counters<(&'static Rule, Action)> {
    let mut counters = Vec::new();
    for &rule in safeguards::all_rules() {
        for action in [Action::Deny, Action::Warn, Action::Exempt] {
            counters
                .push(((rule, action), family.get_or_create_owned(&[("rule", rule.name), ("action", action.name())])));
        }
    }
    Counters(counters)
}

fn group_labels(group: &str, outcome: &str) -> [(&'static str, String); 2] {
    [("group", group.into()), ("outcome", outcome.into())]
}

impl Metrics {
    pub fn count_review(&self, phase: Phase, outcome: Outcome) {
        self.reviews.count((phase, outcome));
    }

    pub fn count_finding(&self, finding: &Finding) {
        if let Some(rule) = finding.rule.built_in() {
            self.findings.count((rule, finding.action));
        }
    }

    pub fn for_group(&self, group: &str) -> Counters<GroupOutcome> {
        let counter = |(outcome, name)| (outcome, self.groups.get_or_create_owned(&group_labels(group, name)));
        Counters(GROUP_OUTCOMES.map(counter).into())
    }

    pub fn forget_group(&self, group: &str) {
        for (_, name) in GROUP_OUTCOMES {
            self.groups.remove(&group_labels(group, name));
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
