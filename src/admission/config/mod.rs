//! The `DeploymentSafeguards` resource: as users write it ([`Spec`]) and as policies consult it ([`Configuration`]).

mod configuration;
mod exemption;
mod image_patterns;
mod levels;
mod name_patterns;
pub mod pod_security;
mod registries;
mod spec;

pub use configuration::{AKS_USERS, Configuration};
pub use exemption::{Exemption, Expiry, ObjectExemptions};
pub use image_patterns::ImagePatterns;
pub use levels::{FailurePolicy, InvalidVersion, Level, Mode, PssLevel, PssVersion, RuleLevel};
pub use name_patterns::{PatternError, is_glob};
pub use registries::Registry;
pub use spec::{ConfigError, Fields, Spec, drop_nulls};

pub const GROUP: &str = "kubectl-safeguards.dev";
pub const API_VERSION: &str = "kubectl-safeguards.dev/v1";
pub const KIND: &str = "DeploymentSafeguards";
/// The resource is a singleton.
pub const NAME: &str = "default";
/// Where the webhook runs.
pub const NAMESPACE: &str = "safeguards-system";
/// No configuration can bring these under the safeguards: a cluster must always be able to repair itself.
pub const ALWAYS_EXCLUDED: [&str; 4] = ["kube-system", "kube-public", "kube-node-lease", NAMESPACE];
