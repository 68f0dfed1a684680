//! Prometheus metrics. The safeguards' series are made at the start, so counting takes no lock.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::audit_metrics::AuditMetrics;
use super::pod_security_metrics::PodSecurityMetrics;
use crate::cluster::registration::Phase;
use crate::model::finding::Action;
use crate::model::rule::Rule;

type Labelled = Family<[(&'static str, &'static str); 2], Counter>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    Warned,
    Mutated,
    Denied,
    Unreadable,
}

const OUTCOMES: [&str; 5] = ["allowed", "warned", "mutated", "denied", "unreadable"];
const ACTIONS: [&str; 3] = ["deny", "warn", "exempt"];

#[derive(Clone, Copy)]
pub enum GroupOutcome {
    Allowed,
    Denied,
    Monitored,
    Error,
}

const GROUP_OUTCOMES: [&str; 4] = ["allowed", "denied", "monitored", "error"];

pub struct GroupCounters([Counter; GROUP_OUTCOMES.len()]);

impl GroupCounters {
    pub fn count(&self, outcome: GroupOutcome) {
        self.0[outcome as usize].inc();
    }
}

fn group_labels(group: &str) -> [[(&'static str, String); 2]; GROUP_OUTCOMES.len()] {
    GROUP_OUTCOMES.map(|outcome| [("group", group.into()), ("outcome", outcome.into())])
}

#[derive(Debug)]
pub struct Metrics {
    groups: Family<[(&'static str, String); 2], Counter>,
    registry: Registry,
    reviews: [[Counter; OUTCOMES.len()]; 2],
    findings: Vec<[Counter; ACTIONS.len()]>,
    pub pod_security: PodSecurityMetrics,
    pub audit: AuditMetrics,
    pub duration: Histogram,
    pub bad_requests: Counter,
    pub generation: Gauge,
    pub certificate_expiry: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let (reviews, findings) = (Labelled::default(), Labelled::default());
        let mut metrics = Self {
            registry: Registry::default(),
            groups: Family::default(),
            audit: AuditMetrics::default(),
            pod_security: PodSecurityMetrics::default(),
            reviews: Phase::BOTH.map(|phase| {
                OUTCOMES.map(|it| reviews.get_or_create_owned(&[("phase", phase.name()), ("outcome", it)]))
            }),
            findings: Rule::all()
                .map(|rule| ACTIONS.map(|it| findings.get_or_create_owned(&[("rule", rule.name()), ("action", it)])))
                .collect(),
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

impl Metrics {
    pub fn count_review(&self, phase: Phase, outcome: Outcome) {
        self.reviews[phase as usize][outcome as usize].inc();
    }

    pub fn count_finding(&self, rule: Rule, action: Action) {
        self.findings[rule as usize][action as usize].inc();
    }

    pub fn for_group(&self, group: &str) -> GroupCounters {
        GroupCounters(group_labels(group).map(|labels| self.groups.get_or_create_owned(&labels)))
    }

    pub fn forget_group(&self, group: &str) {
        group_labels(group).iter().for_each(|labels| _ = self.groups.remove(labels));
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
