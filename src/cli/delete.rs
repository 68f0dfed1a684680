//! `delete`

use anyhow::ensure;

use super::target::{Pace, Target};
use super::terminal::{self, Steps};
use super::{Exit, prompt};
use crate::install::{Installer, leftovers, preflight};

/// Remove the webhook, and everything else that `create` made
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards delete
  kubectl safeguards delete --context staging --yes")]
pub struct Delete {
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    target: Target,
}

impl Delete {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let cluster = self.target.connect_aloud().await?;
        preflight::for_removal(&cluster).await?;
        if leftovers(&cluster).await?.is_empty() {
            terminal::print(&format!(
                "Safeguards are not installed in {}; there is nothing to delete.",
                cluster.context
            ))?;
            return Ok(Exit::Success);
        }
        if !self.pace.yes {
            ensure!(self.pace.may_ask(), "there is no terminal to confirm on. Pass --yes to delete the safeguards");
            if !prompt::confirm(&format!("Delete the safeguards and their configuration from {}?", cluster.context))? {
                terminal::say("Nothing was changed.");
                return Ok(Exit::Denied);
            }
        }
        Installer { cluster: &cluster, progress: &Steps::start(), timeout: self.pace.timeout() }.remove().await?;
        terminal::print(&format!("Deleted the safeguards from {}.", cluster.context))?;
        Ok(Exit::Success)
    }
}
