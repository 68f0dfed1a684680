//! Putting the webhook into a cluster, changing it, checking on it and taking it out.

mod apply;
pub mod check;
pub mod group_health;
pub mod health;
mod image_source;
mod in_force;
mod installation;
mod platform;
pub mod preflight;
mod remove;
mod rollout;
mod rollout_failures;
mod version;

use std::time::Duration;

use cluster::Cluster;
pub use image_source::{ImageOptions, ImageSource};
pub use installation::{Hosting, Manifest, installation};
pub use platform::platform_namespaces;
pub use remove::{groups, leftovers};
pub use version::{is_newer, version_in_tag};

const POLL: Duration = Duration::from_millis(100);

/// How long operations report, since only the CLI prints.
pub trait Progress {
    fn step(&self, doing: &str);
    fn warn(&self, message: &str);
}

pub struct Installer<'i> {
    pub cluster: &'i Cluster,
    pub progress: &'i dyn Progress,
    /// For each wait. `None` starts the work and does not wait for it.
    pub timeout: Option<Duration>,
}
