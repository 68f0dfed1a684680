//! The API server, and what this product keeps in it.

mod api;
mod built_in;
pub mod canary;
mod connect;
mod error;
pub mod registration;
mod resource;
mod settings;
mod watch;

pub use api::{Cluster, Selection};
pub use connect::ConnectionOptions;
pub use error::{ApiError, Tolerate};
pub use resource::{Address, ResourceType, types};
pub use settings::{OPERATION, Operation, Settings};

/// The name of the webhook's Deployment and Service.
pub const WEBHOOK_NAME: &str = "safeguards";
pub const TLS_SECRET: &str = "safeguards-tls";
/// Marks everything that `create` makes.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kubectl-safeguards");

pub fn crypto_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// The items of a JSON array; none for anything else.
pub fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; "" for anything else.
pub fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
