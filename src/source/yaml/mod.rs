//! YAML, read as kubectl reads it and written so that kubectl can.

mod read;
mod scalar;
mod write;

pub use read::{MAX_DEPTH, SyntaxError, Tree, parse};
pub use write::{Layout, to_flow, to_string};
