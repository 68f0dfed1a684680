//! What needs no cluster.

mod completion;
mod docs;
mod errors;
mod fix;
mod folders;
mod formats;
mod install_script;
mod limits;
mod pod_security;
mod reading;
pub mod serve;
mod styles;
