//! What needs no cluster.

mod docs;
mod errors;
mod fix;
mod folders;
mod formats;
mod limits;
mod pod_security;
mod reading;
pub mod serve;
mod styles;
