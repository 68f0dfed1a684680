//! Pod Security Admission's three metrics, under Kubernetes' names.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::review::Review;
use crate::config::admission::Standard;
use crate::config::{PssLevel, PssVersion};
use crate::model::namespace::KEYS;

type Labels = Vec<(&'static str, String)>;

/// Where the server's version is not known, pins beyond this count as `future`.
const NEWEST_MINOR: u32 = 37;

#[derive(Debug, Default)]
pub struct PodSecurityMetrics {
    evaluations: Family<Labels, Counter>,
    exemptions: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
}

impl PodSecurityMetrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "evaluations",
            "Policy evaluations, less ignored and exempt requests",
            self.evaluations.clone(),
        );
        registry.register("exemptions", "Exempt requests", self.exemptions.clone());
        registry.register("errors", "Errors that prevented a normal evaluation", self.errors.clone());
    }

    pub fn count_evaluation(
        &self,
        is_allowed: bool,
        standard: Standard,
        mode: usize,
        server_minor: Option<u32>,
        review: &Review,
    ) {
        let version = match standard.version {
            _ if standard.level == PssLevel::Privileged => "latest".into(),
            PssVersion::Minor(minor) if minor > server_minor.unwrap_or(NEWEST_MINOR) => "future".into(),
            version => version.to_string(),
        };
        let own = [
            ("decision", if is_allowed { "allow" } else { "deny" }.into()),
            ("policy_level", standard.level.label().into()),
            ("policy_version", version),
            ("mode", KEYS[mode * 2].into()),
        ];
        self.evaluations.get_or_create(&labels(own, review)).inc();
    }

    pub fn count_exemption(&self, review: &Review) {
        self.exemptions.get_or_create(&labels([], review)).inc();
    }

    pub fn count_error(&self, is_fatal: bool, review: &Review) {
        self.errors.get_or_create(&labels([("fatal", is_fatal.to_string())], review)).inc();
    }
}

/// Every value is from a fixed set, whatever the request says.
fn labels<const N: usize>(own: [(&'static str, String); N], review: &Review) -> Labels {
    let resource = match review.kind {
        "Pod" => "pod",
        "Namespace" => "namespace",
        _ => "controller",
    };
    let shared = [
        ("request_operation", if review.operation == "UPDATE" { "update" } else { "create" }),
        ("resource", resource),
        ("subresource", if review.subresource == "ephemeralcontainers" { "ephemeralcontainers" } else { "" }),
    ];
    own.into_iter().chain(shared.map(|(name, value)| (name, value.into()))).collect()
}
