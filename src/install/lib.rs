//! Puts the webhook into a cluster, changes it, checks on it and takes it out.

mod apply;
pub mod check;
mod error;
pub mod group_health;
pub mod health;
mod hosting;
mod image_source;
mod installation;
mod platform;
pub mod preflight;
mod remove;
mod rollout;
mod rollout_failures;
mod version;
mod wait_in_force;

use std::time::Duration;

use cluster::Cluster;
pub use error::{ImageError, InstallError};
pub use hosting::Hosting;
pub use image_source::{ImageOptions, ImageSource, only_architecture};
pub use installation::{Manifest, installation};
pub use platform::{default_hosting, platform_namespaces};
pub use remove::{groups, leftovers};
pub use version::{is_newer, version_in_tag};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Receives news of a long operation, since only the CLI prints.
pub trait ProgressReporter {
    fn step(&self, doing: &str);
    fn warn(&self, message: &str);
}

pub struct Installer<'i> {
    pub cluster: &'i Cluster,
    pub progress: &'i dyn ProgressReporter,
    /// The limit on each wait. With `None`, an operation starts the work and does not wait for it.
    pub timeout: Option<Duration>,
}
