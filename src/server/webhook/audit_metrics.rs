//! The background audit's gauges. Every replica has them from the status, so it does not matter which one is scraped.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use cluster::AuditStatus;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

#[derive(Clone, Debug, Default)]
pub struct AuditMetrics(Arc<ArcSwapOption<AuditStatus>>);

impl AuditMetrics {
    pub fn set(&self, status: Option<AuditStatus>) {
        self.0.store(status.map(Arc::new));
    }
}

impl Collector for AuditMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some(audit) = self.0.load_full() else { return Ok(()) };
        let ended = audit.time.map_or(0, |time| time.as_second() as usize);
        for (name, help, value) in [
            ("audit_judged_objects", "Objects that the latest audit judged", audit.judged),
            ("audit_compliant_objects", "Those of them that comply", audit.compliant),
            ("audit_errors", "What it could not read, evaluate or write, up to 10", audit.errors.len()),
            ("audit_timestamp_seconds", "When it ended", ended),
        ] {
            ConstGauge::new(value as i64).encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)?;
        }
        let by_rule: Vec<(&str, usize)> = audit.rules.iter().map(|it| (&*it.rule, it.failing)).collect();
        let by_namespace = audit.namespaces.iter().map(|it| (&*it.namespace, it.failing)).collect();
        for (label, counts) in [("rule", by_rule), ("namespace", by_namespace)] {
            let name = format!("audit_failing_objects_by_{label}");
            let help = format!("Objects that fail, by {label}");
            let mut family = encoder.encode_descriptor(&name, &help, None, MetricType::Gauge)?;
            for (value, count) in counts {
                ConstGauge::new(count as i64).encode(family.encode_family(&[(label, value)])?)?;
            }
        }
        Ok(())
    }
}
