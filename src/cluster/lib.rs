//! The connection to the API server, and the objects that this product stores there.
//!
//! Our own objects are typed, and go through [`ObjectApi`]. Users' objects can be of any kind, so [`Cluster`] reads
//! them as JSON.

mod audit_status;
pub mod canary;
pub mod certificate;
mod client;
mod condition;
mod connect;
mod credential_plugin;
mod crypto;
mod deployment_safeguards;
mod discovery;
mod error;
mod group_status;
mod groups;
mod json;
mod kubeconfig;
mod list;
mod lossless;
mod managed_by;
mod object_api;
mod pod_security_probe;
mod policy_reports;
mod questions;
pub mod registration;
mod resource;
mod reviews;
mod untyped;
mod watch;

use admission::config::NAMESPACE;
pub use audit_status::{AuditStatus, FailedRule, FailingNamespace, FailingObject};
pub use client::{Cluster, Throttle};
pub use condition::NewCondition;
pub use connect::{ConnectError, ConnectionOptions};
pub use crypto::{crypto_provider, install_crypto};
pub use deployment_safeguards::{DeploymentSafeguards, SafeguardsStatus, UnfinishedCommand};
pub use discovery::DiscoveredType;
pub use error::{ApiError, IgnoreStatus, retry_on_conflict, with_causes};
pub use group_status::{GroupStatus, Reason};
pub use groups::{GroupDefinitions, StoredGroup};
pub use json::{items, text};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
pub use list::ListOptions;
pub use lossless::Lossless;
pub use managed_by::{MANAGED_BY_LABEL, MANAGER, is_ours, our_metadata};
pub use object_api::ObjectApi;
pub use policy_reports::{DIGEST_ANNOTATION, PolicyReports, StoredReport};
pub use questions::Subject;
pub use resource::{Address, ResourceType, types};

/// The name of the webhook's Deployment and Service.
pub const WEBHOOK_NAME: &str = "safeguards";
/// Selects the webhook's Pods and ReplicaSets.
pub const POD_SELECTOR: &str = "app.kubernetes.io/name=kubectl-safeguards";

/// The Secret with the webhook's certificate, its key and the CAs that the API server should trust.
pub fn tls_secret(cluster: &Cluster) -> ObjectApi<'_, Lossless<Secret>> {
    ObjectApi::namespaced(cluster, NAMESPACE, "safeguards-tls")
}

/// The Lease that a replica holds while it runs the background audit.
pub fn audit_lease(cluster: &Cluster) -> ObjectApi<'_, Lossless<Lease>> {
    ObjectApi::namespaced(cluster, NAMESPACE, "safeguards-audit")
}
