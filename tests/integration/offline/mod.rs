//! What needs no cluster.

mod completion;
mod docs;
mod errors;
mod fix;
mod folders;
mod formats;
mod group_files;
mod group_modules;
mod group_server;
mod group_signatures;
mod html;
mod install_script;
mod limits;
mod pod_security;
mod prediction;
mod reading;
mod render;
pub mod serve;
mod styles;
