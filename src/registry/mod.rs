//! The webhook's image: built from a binary with no Docker, then pushed or saved.

mod executable;
mod image;
mod push;

pub use executable::Executable;
pub use image::Image;
pub use push::push;
