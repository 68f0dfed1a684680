//! Builds the admission chain, and runs it over many objects: from files, or from a cluster.

mod applied;
pub mod audit;
pub mod capacity;
mod cluster_state;
mod collector;
mod error;
pub mod files;
pub mod group_preview;
pub mod groups;
pub mod live;
mod policies;
pub mod preview;
mod questions;
mod selection;
mod status;
mod stored;
pub mod suggestion;
mod user;

pub use cluster_state::{installed_fields, namespace_names, read_cluster_state};
pub use error::ScanError;
pub use policies::explained_rules;
pub use selection::Selector;
pub use stored::StoredObjects;
pub use user::User;

/// What each result gets beside its findings.
#[derive(Clone, Copy, Default)]
pub struct ResultOptions {
    pub with_manifest: bool,
    pub with_diff: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// What would happen if each object were submitted anew?
    DryRun,
    /// The same, but only what the webhook would do, and only for the kinds that the safeguards judge.
    Preview,
    /// How does each object stand as it is?
    Audit,
    /// The same, inside the webhook. Its findings name no Pod, so replacing a Pod changes no PolicyReport.
    BackgroundAudit,
}

impl Purpose {
    fn is_audit(self) -> bool {
        matches!(self, Self::Audit | Self::BackgroundAudit)
    }
}
