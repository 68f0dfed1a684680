//! Runs the engine over many objects: from files, or from a cluster.

mod applied;
pub mod audit;
pub mod files;
pub mod groups;
mod knowledge;
pub mod live;
pub mod preview;
mod selection;
pub mod suggestion;
mod tally;

pub use knowledge::{StoredObjects, cluster_facts, installed_fields, namespace_names};
pub use selection::Selector;
