//! What runs in the cluster: the admission webhook, and the controller that keeps it current.

pub mod controller;
pub mod webhook;
