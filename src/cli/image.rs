//! `image`

use std::path::PathBuf;

use anyhow::Context;
use registry::{self, Executable};

use super::{Exit, terminal};

/// Build the webhook's image from a binary, with no Docker, and print its name
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("destination").required(true),
    after_help = "Examples:
  kubectl safeguards image --push myteam.azurecr.io/kubectl-safeguards
  kubectl safeguards image --binary ./kubectl-safeguards-arm64 --output image.tar"
)]
pub struct Image {
    /// Push it to this repository, with the Docker config's credentials
    #[arg(long, value_name = "REF", group = "destination")]
    push: Option<String>,
    /// Write it as an archive that Docker, containerd and kind can load
    #[arg(short, long, value_name = "FILE", group = "destination")]
    output: Option<PathBuf>,
    /// The Linux binary to put in it [default: the running one]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Allow a registry that has no TLS
    #[arg(long, requires = "push")]
    insecure_registry: bool,
}

impl Image {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let image = registry::OciImage::build(&Executable::read(self.binary.as_deref())?)?;
        if let Some(target) = &self.push {
            terminal::print(&registry::push(&image, target, self.insecure_registry).await?)?;
        } else if let Some(path) = &self.output {
            let written = std::fs::File::create(path).and_then(|file| image.write_archive(file));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            terminal::print(&image.local_name())?;
        }
        Ok(Exit::Success)
    }
}
