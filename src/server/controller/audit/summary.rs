//! Shortens a pass's report to what the status holds.

use cluster::{AuditStatus, FailedRule, FailingNamespace, FailingObject};
use report::{Compliance, ObjectResult, Report};

const MAX_GAUGES: usize = 100;
const MAX_LISTED: usize = 10;

pub fn of(report: &Report, generation: i64) -> AuditStatus {
    let compliance = Compliance::of(report);
    let gravity = |result: &&ObjectResult| {
        let rules = result.failed_rules();
        (rules.iter().map(|rule| rule.severity()).min(), std::cmp::Reverse(rules.len()))
    };
    let mut worst: Vec<&ObjectResult> = report.results.iter().filter(|it| !it.failed_rules().is_empty()).collect();
    worst.sort_by_cached_key(gravity);
    let object = |result: &ObjectResult| FailingObject {
        object: result.name_in_full(),
        rules: result.failed_rules().iter().map(ToString::to_string).collect(),
    };
    let rules = compliance.rules.iter().filter(|it| it.failing > 0).take(MAX_GAUGES);
    let namespaces = compliance.namespaces.iter().filter(|it| it.share.failing() > 0).take(MAX_GAUGES);
    AuditStatus {
        time: cluster::now().parse().ok(),
        observed_generation: generation,
        compliance: compliance.overall.to_string(),
        judged: compliance.overall.judged,
        compliant: compliance.overall.compliant,
        rules: rules.map(|it| FailedRule { rule: it.rule.to_string(), failing: it.failing }).collect(),
        namespaces: namespaces
            .map(|it| FailingNamespace { namespace: it.namespace.into(), failing: it.share.failing() })
            .collect(),
        objects: worst.into_iter().take(MAX_LISTED).map(object).collect(),
        errors: report.errors.iter().take(MAX_LISTED).map(|error| format!("{:.1000}", error.to_string())).collect(),
    }
}
