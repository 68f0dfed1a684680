//! Kubernetes objects as the rules see them: a tree that keeps everything, and typed views of the few fields they read.

pub mod builder;
pub mod edit;
pub mod facts;
pub mod finding;
pub mod image;
pub mod json;
pub mod kind;
pub mod limit_range;
pub mod namespace;
pub mod node;
pub mod object;
pub mod path;
pub mod pod;
pub mod quantity;
pub mod rule;
pub mod service;
pub mod text;
pub mod view;
