//! How compliant a report's objects are: in all, and by rule, namespace and cluster.

use std::collections::BTreeMap;

use admission::Verdict;
use admission::finding::Action;
use admission::rule::Severity;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::{ObjectResult, Report, ReportedRule};

/// An object complies when nothing denies it or warns about it. An excluded one is not counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub judged: usize,
    pub compliant: usize,
}

impl Share {
    fn add(&mut self, verdict: Verdict) {
        self.judged += usize::from(verdict != Verdict::Excluded);
        self.compliant += usize::from(verdict == Verdict::Allowed);
    }

    pub fn failing(&self) -> usize {
        self.judged - self.compliant
    }

    /// Rounded down to a tenth, so that 100 means all.
    pub fn percent(&self) -> Option<f64> {
        Some((self.compliant * 1000).checked_div(self.judged)? as f64 / 10.0)
    }

    pub fn is_below(&self, percent: f64) -> bool {
        self.judged > 0 && (self.compliant * 100) as f64 / (self.judged as f64) < percent
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&self.percent().map_or("-".into(), |percent| format!("{percent}%")))
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Share", 3)?;
        fields.serialize_field("percent", &self.percent())?;
        fields.serialize_field("compliant", &self.compliant)?;
        fields.serialize_field("judged", &self.judged)?;
        fields.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleCounts<'r> {
    pub rule: &'r ReportedRule,
    pub severity: Severity,
    /// Objects that it denies or warns about.
    pub failing: usize,
    pub findings: usize,
    /// Those of the failing objects that fail no other rule.
    pub sole_cause: usize,
    /// Objects with an exempted finding.
    pub exempted: usize,
    /// Objects with a finding that is only logged.
    pub monitored: usize,
    /// `failing`, for each of the audit's clusters.
    #[serde(skip)]
    pub by_cluster: Vec<usize>,
}

#[derive(Serialize)]
pub struct NamespaceCounts<'r> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'r str>,
    /// "" for cluster-scoped objects.
    pub namespace: &'r str,
    #[serde(flatten)]
    pub share: Share,
}

#[derive(Serialize)]
pub struct ClusterCounts<'r> {
    pub cluster: &'r str,
    pub complete: bool,
    pub configuration: &'r str,
    #[serde(flatten)]
    pub share: Share,
}

/// Rules and namespaces stand worst first.
#[derive(Serialize)]
pub struct Compliance<'r> {
    pub complete: bool,
    #[serde(flatten)]
    pub overall: Share,
    pub clusters: Vec<ClusterCounts<'r>>,
    pub rules: Vec<RuleCounts<'r>>,
    pub namespaces: Vec<NamespaceCounts<'r>>,
}

impl<'r> Compliance<'r> {
    pub fn of(report: &'r Report) -> Self {
        let audited = report.audit.iter().flat_map(|audit| &audit.clusters);
        let mut clusters: Vec<ClusterCounts> = audited
            .map(|it| ClusterCounts {
                cluster: &it.name,
                complete: it.is_complete,
                configuration: &it.configuration,
                share: Share::default(),
            })
            .collect();
        let mut overall = Share::default();
        let mut rules = BTreeMap::new();
        let mut namespaces: BTreeMap<(Option<&str>, &str), Share> = BTreeMap::new();
        for result in &report.results {
            let cluster = clusters.iter().position(|it| Some(it.cluster) == result.cluster.as_deref());
            overall.add(result.verdict);
            namespaces.entry((result.cluster.as_deref(), &result.namespace)).or_default().add(result.verdict);
            if let Some(index) = cluster {
                clusters[index].share.add(result.verdict);
            }
            count_rules(result, &mut rules, cluster, clusters.len());
        }
        let mut rules: Vec<RuleCounts> = rules.into_values().collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.failing));
        let judged = namespaces.into_iter().filter(|(_, share)| share.judged > 0);
        let mut namespaces: Vec<NamespaceCounts> =
            judged.map(|((cluster, namespace), share)| NamespaceCounts { cluster, namespace, share }).collect();
        namespaces.sort_by_key(|namespace| std::cmp::Reverse(namespace.share.failing()));
        Self { complete: report.errors.is_empty(), overall, clusters, rules, namespaces }
    }

    /// The most severe rules that anything fails, and among equals those that most objects fail.
    pub fn priorities(&self) -> Vec<&RuleCounts<'r>> {
        let mut failed: Vec<&RuleCounts> = self.rules.iter().filter(|rule| rule.failing > 0).collect();
        failed.sort_by_key(|rule| rule.severity);
        failed.truncate(3);
        failed
    }
}

fn count_rules<'r>(
    result: &'r ObjectResult,
    rules: &mut BTreeMap<&'r ReportedRule, RuleCounts<'r>>,
    cluster: Option<usize>,
    clusters: usize,
) {
    let mut seen: Vec<(&ReportedRule, Action)> =
        result.findings.iter().map(|it| (&it.rule, it.action.max(Action::Warn))).collect();
    seen.sort();
    let is_sole = result.failed_rules().len() == 1;
    for alike in seen.chunk_by(|a, b| a == b) {
        let (rule, action) = alike[0];
        let counts = rules.entry(rule).or_insert_with(|| RuleCounts {
            rule,
            severity: rule.severity(),
            failing: 0,
            findings: 0,
            sole_cause: 0,
            exempted: 0,
            monitored: 0,
            by_cluster: vec![0; clusters],
        });
        match action {
            Action::Exempt => counts.exempted += 1,
            Action::Audit => counts.monitored += 1,
            Action::Deny | Action::Warn => {
                counts.failing += 1;
                counts.findings += alike.len();
                counts.sole_cause += usize::from(is_sole);
                if let Some(index) = cluster {
                    counts.by_cluster[index] += 1;
                }
            }
        }
    }
}
