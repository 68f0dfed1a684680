//! This folder's manifests, embedded in the binary. It is a crate because a package holds only its own folder's files.

pub const CRD: &str = include_str!("crd.yaml");
pub const GROUPS: &str = include_str!("groups.yaml");
pub const NAMESPACE: &str = include_str!("namespace.yaml");
pub const RBAC: &str = include_str!("rbac.yaml");
pub const WEBHOOK: &str = include_str!("webhook.yaml");
