//! Pod Security Admission's three metrics, under Kubernetes' names.

use admission::config::pod_security::Standard;
use admission::config::{PssLevel, PssVersion};
use model::namespace::SecurityMode;
use pod_security::plugin::Recorder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::review::Review;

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

    pub fn recorder<'r>(&'r self, review: &'r Review<'r>, server_minor: Option<u32>) -> impl Recorder {
        ReviewRecorder { metrics: self, review, server_minor }
    }
}

struct ReviewRecorder<'r> {
    metrics: &'r PodSecurityMetrics,
    review: &'r Review<'r>,
    server_minor: Option<u32>,
}

impl Recorder for ReviewRecorder<'_> {
    fn evaluation(&self, is_allowed: bool, standard: Standard, mode: SecurityMode) {
        let version = match standard.version {
            _ if standard.level == PssLevel::Privileged => "latest".into(),
            PssVersion::Minor(minor) if minor > self.server_minor.unwrap_or(NEWEST_MINOR) => "future".into(),
            version => version.to_string(),
        };
        let own = [
            ("decision", if is_allowed { "allow" } else { "deny" }.into()),
            ("policy_level", standard.level.label().into()),
            ("policy_version", version),
            ("mode", mode.level_key().into()),
        ];
        self.metrics.evaluations.get_or_create(&labels(own, self.review)).inc();
    }

    fn exemption(&self) {
        self.metrics.exemptions.get_or_create(&labels([], self.review)).inc();
    }

    fn error(&self, is_fatal: bool) {
        self.metrics.errors.get_or_create(&labels([("fatal", is_fatal.to_string())], self.review)).inc();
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
