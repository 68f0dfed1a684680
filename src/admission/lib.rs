//! The admission chain, which gives every verdict, and what its policies have in common. It does no I/O.
//!
//! A [`Request`] goes through a [`Chain`] of [`Policy`]s, which write their edits and findings into an [`Admission`].

mod chain;
pub mod cluster_state;
pub mod config;
mod controllers;
mod defaults;
pub mod deletion;
mod environment;
mod feature_gates;
pub mod finding;
pub mod matching;
mod outcome;
mod policy;
mod question;
mod request;
pub mod rule;
mod sender;

pub use chain::Chain;
pub use defaults::with_defaults;
pub use environment::{Context, Environment, Snapshot, StateRef};
pub use outcome::{Admission, Mutation, Verdict};
pub use policy::{Policy, UNREADABLE};
pub use question::{Question, SearchedType};
pub use request::{Attributes, Operation, Origin, ReadError, Request, UserInfo, object_json};
pub use sender::{Sender, made_by_controller_condition};
