//! The admission webhook: HTTPS in, verdicts out.

mod arena;
mod audit_metrics;
mod body;
mod callers;
mod connections;
mod endpoint;
pub mod groups;
pub mod log;
mod lookup;
mod metrics;
mod pod_security_endpoint;
mod pod_security_metrics;
mod questions;
mod response;
pub mod review;
mod routes;
mod safeguards_endpoint;
mod server;
mod state;

pub use server::{Listeners, serve};
pub use state::State;
