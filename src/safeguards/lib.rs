//! The deployment safeguards, as one policy. A rule says what is wrong with an object, and `policy.rs` decides what
//! follows from that.

mod authorship;
mod catalog;
#[cfg(test)]
mod configuration_tests;
mod platform_namespaces;
mod policy;
#[cfg(test)]
mod policy_tests;
mod recovery;
mod rules;
mod safeguard;
#[cfg(test)]
mod testing;
mod update;

pub use catalog::{all_rules, checked_rules, configuration, has_mutator, is_checked, mutating_rules};
pub use platform_namespaces::PlatformNamespaces;
pub use policy::{Safeguards, check_one};
pub use rules::resource_requests::{INJECTED_LIMITS, RULE as RESOURCE_REQUESTS};
pub(crate) use safeguard::{MutatorOutput, RuleInput, Safeguard};
