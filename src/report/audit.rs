//! What an audit's report has beside its results.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission::config::{Configuration, Exemption, Expiry};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use source::Diagnostic;

use super::Report;

pub const NOTICE_DAYS: i64 = 30;

#[derive(Default)]
pub struct Audit {
    pub clusters: Vec<AuditedCluster>,
    pub expiring: Vec<ExpiringExemption>,
}

pub struct AuditedCluster {
    pub name: Arc<str>,
    pub is_complete: bool,
    /// What it was judged by, in a few words.
    pub configuration: String,
}

/// One that has ended, or ends soon.
#[derive(Serialize)]
pub struct ExpiringExemption {
    pub cluster: Arc<str>,
    pub expired: bool,
    #[serde(flatten)]
    pub exemption: Exemption,
}

impl ExpiringExemption {
    pub fn date(&self) -> &str {
        self.exemption.expires.as_ref().map_or("", |expiry| &expiry.text)
    }

    pub fn rules(&self) -> String {
        let names: BTreeSet<&str> = self.exemption.rules.iter().map(|rule| rule.as_str()).collect();
        Vec::from_iter(names).join(", ")
    }

    pub fn namespace(&self) -> &str {
        self.exemption.namespace.as_deref().unwrap_or(super::NO_NAMESPACE)
    }
}

impl Report<'static> {
    /// Adds one cluster's report, with the configuration that judged it, or why there is none.
    pub fn add_cluster(&mut self, name: &str, outcome: Result<(Self, Configuration), Diagnostic>) {
        let audit: &mut Audit = self.audit.get_or_insert_default();
        let cluster: Arc<str> = name.into();
        let (mut report, config) = match outcome {
            Ok((report, config)) => (report, Some(config)),
            Err(error) => (Self { errors: vec![error], ..Self::default() }, None),
        };
        let configuration = config.as_ref().map_or("not audited".into(), |config| {
            format!("{:?}, Pod Security {:?}", config.spec.level(), config.spec.pss_level())
        });
        audit.clusters.push(AuditedCluster {
            name: cluster.clone(),
            is_complete: report.errors.is_empty(),
            configuration,
        });
        let now = Timestamp::now();
        let is_near = |expiry: &Expiry| expiry.end.duration_since(now) < SignedDuration::from_hours(24 * NOTICE_DAYS);
        let exemptions = config.into_iter().flat_map(|config| config.spec.exemptions);
        audit.expiring.extend(exemptions.filter(|it| it.expires.as_ref().is_some_and(is_near)).map(|exemption| {
            ExpiringExemption { cluster: cluster.clone(), expired: exemption.has_expired(now), exemption }
        }));
        audit.expiring.sort_by_key(|it| it.exemption.expires.as_ref().map(|expiry| expiry.end));
        for result in report.results.iter_mut() {
            result.cluster = Some(cluster.clone());
        }
        let of_cluster = |diagnostic: Diagnostic| Diagnostic::general(format!("{name}: {diagnostic}"));
        self.errors.extend(report.errors.into_iter().map(of_cluster));
        self.notes.extend(report.notes.into_iter().map(of_cluster));
        if self.results.is_empty() { self.results = report.results } else { self.results.append(&mut report.results) }
    }
}
