//! `update`

use anyhow::{Context, ensure};

use super::Exit;
use super::config_flags::ConfigFlags;
use super::describe::{self, Output};
use super::hosting_flags::{HostingFlags, image_source};
use super::preview::{PreviewFlags, Proposal};
use super::target::{Pace, Target};
use super::terminal::Steps;
use crate::cluster::{Cluster, Settings};
use crate::config::{Fields, Policy};
use crate::install::health::{Provisioning, is_newer_than_this};
use crate::install::{Hosting, ImageOptions, Installer, preflight};

/// Change what is named, keep the rest, and return once the change is in force
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards update --level Enforce --warn-ns payments
  kubectl safeguards update --rule probes=Warn --add-excluded-ns legacy
  kubectl safeguards update --upgrade
  kubectl safeguards update --suspend")]
pub struct Update {
    /// Remove the webhook's registrations and keep the configuration. Needs no running Pod
    #[arg(long, conflicts_with = "resume")]
    suspend: bool,
    /// Restore the registrations
    #[arg(long)]
    resume: bool,
    /// Move the webhook to this plugin's version
    #[arg(long)]
    upgrade: bool,
    /// Allow a downgrade
    #[arg(long)]
    force: bool,
    /// How to print the new configuration
    #[arg(short, long, value_enum, ignore_case = true, default_value_t)]
    output: Output,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    preview: PreviewFlags,
    #[command(flatten)]
    image: ImageOptions,
    #[command(flatten)]
    hosting: HostingFlags,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    target: Target,
}

impl Update {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let mut flags = self.config.clone().load()?;
        let cluster = self.target.connect_aloud().await?;
        let stored = Settings::require(&cluster).await?;
        ensure!(
            stored.operation().is_none() || self.suspend || flags.level == Some(crate::config::Level::Warn),
            "an earlier `create` or `delete` did not finish. Run either of them again"
        );
        let is_valid = Policy::from_fields(&self.edit(&stored, &flags)?).is_ok();
        if is_valid {
            let (base, previous) = (self.base(&stored), stored.policy_in_force());
            let proposal =
                Proposal { cluster: &cluster, base: &base, previous: previous.as_ref(), may_ask: self.pace.may_ask() };
            if let Some(exit) = self.preview.review(proposal, &mut flags, Vec::new()).await? {
                return Ok(exit);
            }
        }
        ensure!(!self.preview.dry_run, "the stored configuration is invalid, so there is nothing to preview");
        if self.upgrade || self.image.names_any() || self.hosting.names_any() {
            self.rehost(&cluster).await?;
        }
        let steps = Steps::start();
        let installer = Installer { cluster: &cluster, progress: &steps, timeout: self.pace.timeout() };
        let settings = installer.update(|stored| self.edit(stored, &flags)).await?;
        drop(steps);
        describe::print_change(&settings, self.pace.timeout().is_some(), Provisioning::Updating, self.output)
    }

    fn base(&self, stored: &Settings) -> Fields {
        let mut fields = stored.fields();
        if self.suspend {
            fields.insert("suspended".into(), true.into());
        } else if self.resume {
            fields.shift_remove("suspended");
        }
        fields
    }

    fn edit(&self, stored: &Settings, flags: &ConfigFlags) -> anyhow::Result<Fields> {
        let fields = flags.apply(&self.base(stored))?;
        match Policy::from_fields(&fields).err() {
            None => Ok(fields),
            Some(error) if stored.error().as_ref() != Some(&error) => Err(error.into()),
            // The ways out of an outage must not wait for somebody else's mistake to be corrected.
            Some(_) if self.suspend || flags.level == Some(crate::config::Level::Warn) => Ok(fields),
            Some(error) => Err(error).context(
                "the stored configuration is invalid; correct it with `kubectl edit deploymentsafeguards default`",
            ),
        }
    }

    async fn rehost(&self, cluster: &Cluster) -> anyhow::Result<()> {
        preflight::for_install(cluster).await?;
        let previous = cluster.get(&Hosting::deployment()).await?.as_ref().map(Hosting::of);
        let mut hosting = self.hosting.apply(previous.clone().unwrap_or_default());
        ensure!(
            self.force || !is_newer_than_this(&hosting.version),
            "the webhook is {}, and this plugin is the older {}. Upgrade the plugin, or pass --force to downgrade",
            hosting.version,
            crate::VERSION
        );
        let source = match (self.upgrade || self.image.names_any() || previous.is_none(), hosting.registry()) {
            (false, _) => None,
            (true, Some(registry)) if self.image.choose(cluster).await?.is_none() => {
                Some(self.image.in_registry(registry))
            }
            (true, _) => Some(image_source(&self.image, cluster, self.pace.may_ask()).await?),
        };
        let steps = Steps::start();
        let installer = Installer { cluster, progress: &steps, timeout: self.pace.timeout() };
        if let Some(source) = source {
            installer.provide_image(&source, &self.image, &mut hosting).await?;
        }
        installer.rehost(&hosting, previous.as_ref()).await
    }
}
