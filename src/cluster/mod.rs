//! The API server, and what this product keeps in it.

mod api;
mod audit_status;
mod built_in;
pub mod canary;
mod connect;
mod discovery;
mod error;
mod groups;
mod pages;
mod policy_reports;
pub mod registration;
mod resource;
mod settings;
mod watch;

use serde_json::{Value, json};

pub use api::{Cluster, Manners};
pub use audit_status::{AuditStatus, FailedRule, FailingNamespace, FailingObject};
pub use connect::ConnectionOptions;
pub use discovery::{Served, guess_plural};
pub use error::{ApiError, Tolerate};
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
    types::named("coordination.k8s.io/v1", "Lease", "leases").at(crate::config::NAMESPACE, "safeguards-audit")
}

pub fn crypto_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// For the libraries that take the process's default.
pub fn install_crypto() {
    _ = std::sync::Arc::unwrap_or_clone(crypto_provider()).install_default();
}

/// A status condition. Its time of transition is kept from `previous` while its truth stays the same.
pub fn condition(name: &str, holds: bool, [reason, message]: [&str; 2], generation: i64, previous: &Value) -> Value {
    let status = if holds { "True" } else { "False" };
    let since = if previous["status"] == status { previous["lastTransitionTime"].clone() } else { now().into() };
    json!({
        "type": name, "status": status, "reason": reason, "message": message,
        "observedGeneration": generation, "lastTransitionTime": since,
    })
}

/// As the API server writes times.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][MANAGED_BY.0] == MANAGED_BY.1
}

/// The items of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
