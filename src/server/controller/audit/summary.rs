//! Shortens a pass's report to what the status holds.

use cluster::{AuditStatus, FailedRule, FailingNamespace, FailingObject};
use jiff::Timestamp;
use report::{Compliance, ObjectResult, Report};

/// Each of these rules and namespaces also becomes a time series in the metrics.
const MAX_GAUGES: usize = 100;
const MAX_LISTED: usize = 10;

pub fn of(report: &Report, generation: i64) -> AuditStatus {
    let compliance = Compliance::of(report);
    let worst_first = |result: &&ObjectResult| {
        let rules = result.failed_rules();
        (rules.iter().map(|rule| rule.severity()).min(), std::cmp::Reverse(rules.len()))
    };
    let mut worst: Vec<&ObjectResult> =
        report.results.iter().filter(|result| !result.failed_rules().is_empty()).collect();
    worst.sort_by_cached_key(worst_first);
    let object = |result: &ObjectResult| FailingObject {
        object: result.name_in_full(),
        rules: result.failed_rules().iter().map(ToString::to_string).collect(),
    };
    let rules = compliance.rules.iter().filter(|rule| rule.failing > 0).take(MAX_GAUGES);
    let namespaces = compliance.namespaces.iter().filter(|namespace| namespace.share.failing() > 0).take(MAX_GAUGES);
    AuditStatus {
        time: Timestamp::from_second(Timestamp::now().as_second()).ok(),
        observed_generation: generation,
        compliance: compliance.overall.to_string(),
        judged: compliance.overall.judged,
        compliant: compliance.overall.compliant,
        rules: rules.map(|row| FailedRule { rule: row.rule.to_string(), failing: row.failing }).collect(),
        namespaces: namespaces
            .map(|row| FailingNamespace { namespace: row.namespace.into(), failing: row.share.failing() })
            .collect(),
        objects: worst.into_iter().take(MAX_LISTED).map(object).collect(),
        errors: report.errors.iter().take(MAX_LISTED).map(|error| format!("{:.1000}", error.to_string())).collect(),
    }
}
