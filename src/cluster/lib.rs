//! The API server, and what this product keeps in it.

mod api;
mod audit_status;
mod built_in;
pub mod canary;
pub mod certificate;
mod connect;
mod crypto;
mod discovery;
mod error;
mod fields;
mod group_status;
mod groups;
mod pages;
mod policy_reports;
pub mod registration;
mod resource;
mod settings;
mod watch;

pub use api::{Cluster, Manners};
pub use audit_status::{AuditStatus, FailedRule, FailingNamespace, FailingObject};
pub use connect::ConnectionOptions;
pub use crypto::{crypto_provider, install_crypto};
pub use discovery::Served;
pub use error::{ApiError, Tolerate, past_conflicts};
pub use fields::{condition, is_ours, items, now, text};
pub use group_status::{GroupStatus, Reason};
pub use groups::{GroupDefinitions, StoredGroup};
pub use pages::Selection;
pub use policy_reports::{DIGEST_ANNOTATION, PolicyReports, StoredReport};
pub use resource::{Address, ResourceType, types};
pub use settings::{OPERATION, Operation, Settings};

/// The name of the webhook's Deployment and Service.
pub const WEBHOOK_NAME: &str = "safeguards";
pub const TLS_SECRET: &str = "safeguards-tls";
/// Marks everything that `create` makes.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kubectl-safeguards");

pub fn audit_lease() -> Address {
    types::named("coordination.k8s.io/v1", "Lease", "leases").at(admission::config::NAMESPACE, "safeguards-audit")
}
