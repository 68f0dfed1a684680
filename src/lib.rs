//! The library behind the `kubectl-safeguards` binary. `docs/architecture.md` is the map.

pub mod cli;
pub mod cluster;
pub mod config;
pub mod controller;
pub mod engine;
pub mod fix;
pub mod groups;
pub mod host;
pub mod install;
pub mod model;
pub mod mutators;
pub mod pod_security;
pub mod registry;
pub mod report;
pub mod safeguards;
pub mod scan;
pub mod source;
#[cfg(test)]
mod testing;
pub mod wasm;
pub mod webhook;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
