//! Kubernetes objects as the rules see them: a tree that keeps everything, and typed views of the few fields they read.

pub mod api_type;
pub mod builder;
pub mod edit;
pub mod image;
pub mod json;
pub mod kind;
pub mod limit_range;
pub mod meaning;
pub mod namespace;
pub mod node;
pub mod object;
pub mod path;
pub mod pod;
pub mod quantity;
pub mod resource_quota;
pub mod service;
pub mod text;
pub mod view;
pub mod yaml;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
