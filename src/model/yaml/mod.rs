//! YAML, read as kubectl reads it and written so that kubectl can.

mod comments;
mod read;
mod scalar;
mod write;

pub use comments::{comments_and_anchors, possible_comments_and_anchors};
pub use read::{MAX_DEPTH, SyntaxError, Tree, parse};
pub use write::{Layout, WriteError, to_flow, to_string};
