//! The ten deployment safeguards. Each says what is wrong with an object; the engine decides what follows.

mod allowed_images;
mod anti_affinity;
mod csi_storage_class;
mod latest_tag;
mod node_edits;
mod probes;
mod reserved_labels;
pub mod reserved_taints;
mod resource_requests;
mod unique_selectors;

use crate::config::{Policy, Sender};
use crate::model::facts::Facts;
use crate::model::finding::Finding;
use crate::model::object::Object;
use crate::model::rule::Explanation;

/// Everything that a rule or a mutator may look at.
#[derive(Clone, Copy)]
pub struct Input<'i, 'a> {
    pub object: &'i Object<'a>,
    /// The stored object, on an update.
    pub old: Option<&'i Object<'a>>,
    /// "" for a cluster-scoped object.
    pub namespace: &'i str,
    pub sender: Sender,
    pub policy: &'i Policy,
    pub facts: &'i Facts,
}

pub struct Safeguard {
    pub explanation: Explanation,
    pub check: for<'a> fn(&Input<'_, 'a>, &mut Vec<Finding<'a>>),
}

pub static ALL: [&Safeguard; 10] = [
    &probes::RULE,
    &resource_requests::RULE,
    &anti_affinity::RULE,
    &latest_tag::RULE,
    &allowed_images::RULE,
    &reserved_labels::RULE,
    &unique_selectors::RULE,
    &csi_storage_class::RULE,
    &node_edits::RULE,
    &reserved_taints::RULE,
];
