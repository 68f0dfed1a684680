//! The namespaces that cases land in, with their labels and LimitRanges.

use serde_json::{Value, json};

use crate::support::objects::{Spoil, limit_range, namespace};

pub struct Site {
    pub name: &'static str,
    /// As [`namespace`] takes them.
    pub pod_security: &'static str,
    /// For groups to select by.
    pub stage: &'static str,
    /// The items of each LimitRange.
    limit_ranges: fn() -> Vec<Value>,
}

pub static SITES: [Site; 8] = [
    Site { name: "diff-plain-a", pod_security: "", stage: "test", limit_ranges: Vec::new },
    Site { name: "diff-plain-b", pod_security: "", stage: "live", limit_ranges: Vec::new },
    Site { name: "diff-defaults", pod_security: "", stage: "test", limit_ranges: defaults },
    Site { name: "diff-bounds", pod_security: "audit=restricted", stage: "live", limit_ranges: bounds },
    Site { name: "diff-totals", pod_security: "warn=baseline", stage: "test", limit_ranges: totals },
    Site {
        name: "diff-baseline",
        pod_security: "enforce=baseline warn=restricted",
        stage: "live",
        limit_ranges: ratio,
    },
    Site { name: "diff-restricted", pod_security: "enforce=restricted", stage: "test", limit_ranges: Vec::new },
    Site {
        name: "diff-pinned",
        pod_security: "enforce=restricted enforce-version=v1.21 warn=privileged",
        stage: "live",
        limit_ranges: small_defaults,
    },
];

/// Stored Namespaces for updates. They hold nothing, since a Namespace among the files counts for the other files.
pub const EMPTY: [&str; 3] = ["diff-empty-a", "diff-empty-b", "diff-empty-c"];

impl Site {
    pub fn named(name: &str) -> Option<&'static Self> {
        SITES.iter().find(|site| site.name == name)
    }

    pub fn namespace(&self) -> Value {
        namespace(self.name, self.pod_security).with(json!({"metadata": {"labels": {"stage": self.stage}}}))
    }

    pub fn limit_ranges(&self) -> Vec<Value> {
        let named = |(index, item)| {
            let metadata =
                json!({"name": format!("limits-{index}"), "namespace": self.name, "labels": {"test": "yes"}});
            limit_range(item).with(json!({"metadata": metadata}))
        };
        (self.limit_ranges)().into_iter().enumerate().map(named).collect()
    }
}

fn defaults() -> Vec<Value> {
    vec![json!({"type": "Container", "default": {"cpu": "1", "memory": "1Gi"},
        "defaultRequest": {"cpu": "200m", "memory": "200Mi", "ephemeral-storage": "1Gi"}})]
}

/// Below the safeguards' own minimums, and with no limit for memory.
fn small_defaults() -> Vec<Value> {
    vec![json!({"type": "Container", "default": {"cpu": "80m"}, "defaultRequest": {"cpu": "20m", "memory": "32Mi"}})]
}

fn bounds() -> Vec<Value> {
    vec![
        json!({"type": "Container", "min": {"cpu": "50m", "memory": "64Mi"}, "max": {"cpu": "1", "memory": "1Gi"}}),
        json!({"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}, "max": {"storage": "5Gi"}}),
    ]
}

fn totals() -> Vec<Value> {
    vec![
        json!({"type": "Container", "default": {"cpu": "600m"}}),
        json!({"type": "Pod", "max": {"cpu": "2", "memory": "3Gi"}}),
    ]
}

fn ratio() -> Vec<Value> {
    vec![json!({"type": "Container", "maxLimitRequestRatio": {"memory": "4"}})]
}
