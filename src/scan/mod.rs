//! Runs the engine over many objects: from files, or from a cluster.

mod applied;
pub mod audit;
pub mod files;
pub mod groups;
mod knowledge;
pub mod live;
mod pods;
pub mod preview;
mod selection;
mod stored;
pub mod suggestion;
mod tally;

pub use knowledge::{cluster_facts, installed_fields, namespace_names};
pub use selection::Selector;
pub use stored::StoredObjects;

/// What each result gets beside its findings.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub manifest: bool,
    pub diff: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// What if each object were submitted anew?
    Check,
    /// How does each object stand as it is?
    Audit,
    /// The same, inside the webhook. Replacing a Pod changes no finding, so that no report has to be written again.
    BackgroundAudit,
}
