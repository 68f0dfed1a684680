//! `update`

use admission::config::{Fields, Level};
use anyhow::{Context, bail, ensure};
use cluster::{Cluster, DeploymentSafeguards};
use install::health::Provisioning;
use install::{Hosting, ImageOptions, ImageSource, Installer, is_newer, preflight, version_in_tag};

use super::config_flags::ConfigFlags;
use super::hosting_flags::{HostingFlags, image_source};
use super::output::Output;
use super::preview::{PreviewFlags, Proposal, needs_preview};
use super::target::{Target, WaitFlags};
use super::terminal::{self, Steps};
use super::{Exit, describe};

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
    #[command(flatten)]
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
    waiting: WaitFlags,
    #[command(flatten)]
    target: Target,
}

/// Somebody else's change came between the preview and the write.
#[derive(Debug)]
struct Overtaken;

impl std::fmt::Display for Overtaken {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the configuration changed meanwhile, so this is previewed again")
    }
}

impl Update {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let mut flags = self.config.clone().load()?;
        flags.suspended = (self.suspend || self.resume).then_some(self.suspend);
        let cluster = self.target.connect_and_announce().await?;
        let mut must_rehost = self.upgrade || self.image.names_any() || self.hosting.names_any();
        loop {
            let previewed = DeploymentSafeguards::require(&cluster).await?;
            if let Some(exit) = self.preview_and_confirm(&cluster, &previewed, &mut flags).await? {
                return Ok(exit);
            }
            if std::mem::take(&mut must_rehost) {
                self.rehost(&cluster).await?;
            }
            let edit = |stored: &DeploymentSafeguards| {
                let fields = self.edit(stored, &flags)?;
                if stored.generation() != previewed.generation()
                    && let Ok(new) = safeguards::configuration(&fields)
                    && needs_preview(stored.configuration_in_force().as_ref(), &new)
                {
                    bail!(Overtaken);
                }
                Ok(fields)
            };
            let updated = Installer { cluster: &cluster, progress: &Steps::start(), timeout: self.waiting.timeout() }
                .update(edit)
                .await;
            match updated {
                Err(error) if error.is::<Overtaken>() => terminal::note(&error.to_string()),
                updated => {
                    return describe::print_change(
                        &updated?,
                        self.waiting.timeout().is_some(),
                        Provisioning::Updating,
                        &self.output,
                    );
                }
            }
        }
    }

    fn suspends_or_sets_warn(&self) -> bool {
        self.suspend || self.config.level == Some(Level::Warn)
    }

    async fn preview_and_confirm(
        &self,
        cluster: &Cluster,
        stored: &DeploymentSafeguards,
        flags: &mut ConfigFlags,
    ) -> anyhow::Result<Option<Exit>> {
        ensure!(
            stored.unfinished_command().is_none() || self.suspends_or_sets_warn(),
            "an earlier `create` or `delete` did not finish. Run either of them again"
        );
        if safeguards::configuration(&self.edit(stored, flags)?).is_err() {
            ensure!(!self.preview.dry_run, "the stored configuration is invalid, so there is nothing to preview");
            return Ok(None);
        }
        let base = stored.fields();
        let previous = stored.configuration_in_force();
        let proposal = Proposal { cluster, base: &base, previous: previous.as_ref(), may_ask: self.waiting.may_ask() };
        self.preview.preview_and_confirm(proposal, flags, Vec::new()).await
    }

    fn edit(&self, stored: &DeploymentSafeguards, flags: &ConfigFlags) -> anyhow::Result<Fields> {
        let fields = flags.apply(&stored.fields())?;
        match safeguards::configuration(&fields).err() {
            None => Ok(fields),
            Some(error) if stored.error().as_ref() != Some(&error) => Err(error.into()),
            // The ways out of an outage must not wait for somebody else's mistake to be corrected.
            Some(_) if self.suspends_or_sets_warn() => Ok(fields),
            Some(error) => Err(error).context(
                "the stored configuration is invalid; correct it with `kubectl edit deploymentsafeguards default`",
            ),
        }
    }

    async fn rehost(&self, cluster: &Cluster) -> anyhow::Result<()> {
        preflight::for_install(cluster).await?;
        let previous = Hosting::read(cluster).await?;
        let mut hosting = self.hosting.apply(previous.clone().unwrap_or_default());
        let wanted = self.image.image.as_deref().map_or(model::VERSION, version_in_tag);
        ensure!(
            self.force || previous.is_none() || !is_newer(&hosting.version, wanted),
            "the webhook is {}, and this would give it the older {wanted}. Pass --force to downgrade",
            hosting.version
        );
        let source = match (self.upgrade || self.image.names_any() || previous.is_none(), hosting.registry()) {
            (false, _) => None,
            // An installation from a private registry stays with it, whatever image a release offers.
            (true, Some(registry))
                if self.image.image.is_none()
                    && matches!(self.image.choose(cluster).await?, None | Some(ImageSource::Ready(_))) =>
            {
                Some(self.image.in_registry(registry))
            }
            (true, _) => Some(image_source(&self.image, cluster, self.waiting.may_ask()).await?),
        };
        let steps = Steps::start();
        let installer = Installer { cluster, progress: &steps, timeout: self.waiting.timeout() };
        if let Some(source) = source {
            installer.provide_image(&source, &self.image, &mut hosting).await?;
        }
        Ok(installer.rehost(&hosting, previous.as_ref()).await?)
    }
}
