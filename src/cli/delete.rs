//! `delete`

use anyhow::ensure;
use install::{Installer, groups, leftovers, preflight};
use model::text::counted;

use super::output::Output;
use super::target::{Target, WaitFlags};
use super::terminal::{self, Steps};
use super::{Exit, prompt};

/// Remove the webhook, and everything else that `create` made
///
/// Policy groups are no longer enforced, but are kept with their CRDs unless --purge is given.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards delete
  kubectl safeguards delete --context staging --yes")]
pub struct Delete {
    /// Delete the policy groups and their CRDs too
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    waiting: WaitFlags,
    #[command(flatten)]
    target: Target,
}

impl Delete {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let cluster = self.target.connect_and_announce().await?;
        preflight::for_removal(&cluster).await?;
        if leftovers(&cluster, self.purge).await?.is_empty() {
            let context = &cluster.context;
            self.output
                .print_message(&format!("Safeguards are not installed in {context}; there is nothing to delete."))?;
            return Ok(Exit::Success);
        }
        let count = groups(&cluster).await?.len();
        let their_groups = counted(count, "policy group");
        if !self.waiting.yes {
            ensure!(self.waiting.may_ask(), "there is no terminal to confirm on. Pass --yes to delete the safeguards");
            let rest = if self.purge && count > 0 {
                format!(", their configuration and {their_groups}")
            } else {
                " and their configuration".into()
            };
            if !prompt::confirm(&format!("Delete the safeguards{rest} from {}?", cluster.context))? {
                terminal::say("Nothing was changed.");
                return Ok(Exit::Denied);
            }
        }
        Installer { cluster: &cluster, progress: &Steps::start(), timeout: self.waiting.timeout() }
            .remove(self.purge)
            .await?;
        self.output.print_message(&format!("Deleted the safeguards from {}.", cluster.context))?;
        if count > 0 && !self.purge {
            terminal::note(&format!("kept {their_groups}, which nothing enforces now; `delete --purge` removes them"));
        }
        Ok(Exit::Success)
    }
}
