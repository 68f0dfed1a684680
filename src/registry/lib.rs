//! OCI registries. This builds the webhook's image without Docker and pushes it, and pulls signatures and modules.

mod credentials;
mod digest;
mod executable;
pub mod http;
mod image;
mod platforms;
mod pull;
mod pull_error;
mod push;
mod signatures;

pub use credentials::Credentials;
pub use digest::sha256;
pub use executable::{Executable, ExecutableError};
pub use image::OciImage;
pub use platforms::architectures;
pub use pull::{Descriptor, Repository};
pub use pull_error::PullError;
pub use push::{PushError, push};
pub use signatures::signed_image;
