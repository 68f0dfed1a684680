//! The order in which reports list rules.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;

use admission::rule::RuleId;
use serde::{Serialize, Serializer};

/// A rule that sorts as `explain` lists it. Kubernetes' own plugins come after ours, and users' policies last.
#[derive(Clone, Debug)]
pub struct ReportedRule {
    id: RuleId,
    rank: usize,
}

impl From<RuleId> for ReportedRule {
    fn from(id: RuleId) -> Self {
        let ours = safeguards::all_rules();
        let rank = match id.built_in() {
            Some(rule) => ours.iter().position(|listed| *listed == rule).unwrap_or(ours.len()),
            None => usize::MAX,
        };
        Self { id, rank }
    }
}

impl Deref for ReportedRule {
    type Target = RuleId;

    fn deref(&self) -> &RuleId {
        &self.id
    }
}

impl Ord for ReportedRule {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| self.name().cmp(other.name()))
    }
}

impl PartialOrd for ReportedRule {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ReportedRule {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ReportedRule {}

impl fmt::Display for ReportedRule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.id.fmt(formatter)
    }
}

impl Serialize for ReportedRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
