//! The library behind the `kubectl-safeguards` binary. `docs/architecture.md` is the map.

pub mod config;
pub mod engine;
pub mod model;
pub mod mutators;
pub mod pod_security;
pub mod report;
pub mod safeguards;
pub mod source;
#[cfg(test)]
mod testing;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
