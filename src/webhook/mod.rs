//! The admission webhook: HTTPS in, verdicts out.

mod admit;
mod arena;
mod audit_metrics;
mod body;
mod connections;
pub mod groups;
pub mod log;
mod metrics;
mod pod_security;
mod pod_security_metrics;
mod response;
pub mod review;
mod routes;
mod safeguards;
mod server;
mod state;

pub use server::{Listeners, serve};
pub use state::State;
