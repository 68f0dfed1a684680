//! The admission webhook: HTTPS in, verdicts out.

mod admit;
mod body;
mod connections;
pub mod log;
mod metrics;
mod response;
pub mod review;
mod routes;
mod server;
mod state;

pub use server::{Listeners, serve};
pub use state::State;
