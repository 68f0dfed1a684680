//! OCI registries: the webhook's image, built with no Docker and pushed, and signatures and modules, pulled.

mod credentials;
mod executable;
pub mod http;
mod image;
mod pull;
mod push;
mod signatures;

pub use credentials::Credentials;
pub use executable::Executable;
pub use image::OciImage;
pub use pull::{Repository, sha256};
pub use push::push;
pub use signatures::signed_image;
