//! `create`

use admission::config::Fields;
use anyhow::ensure;
use cluster::{ApiError, Cluster, DeploymentSafeguards, IgnoreStatus};
use install::{ImageOptions, Installer, default_hosting, platform_namespaces, preflight};
use scan::namespace_names;

use super::config_flags::{ConfigFlags, SYSTEM_EXCLUDED};
use super::hosting_flags::{HostingFlags, image_source};
use super::output::Output;
use super::preview::{PreviewFlags, Proposal};
use super::target::{Target, WaitFlags};
use super::terminal::{self, Steps};
use super::{Exit, describe, prompt};

/// Install the webhook, and return once the API server consults it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards create --level Warn
  kubectl safeguards create --level Enforce --pss-level Baseline --dry-run
  kubectl safeguards create --level Enforce --excluded-ns 'preview-*' --registry myteam.azurecr.io")]
pub struct Create {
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

impl Create {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let mut flags = self.config.load()?;
        let may_ask = self.waiting.may_ask();
        let named = flags.apply(&Fields::new())?;
        safeguards::configuration(&named)?;
        ensure!(
            named.contains_key("level") || may_ask,
            "choose a level: --level Warn only warns, and --level Enforce repairs or denies"
        );
        let cluster = self.target.connect_and_announce().await?;
        if !self.preview.dry_run {
            preflight::for_install(&cluster).await?;
        }
        ensure!(
            !is_installed(&cluster).await?,
            "safeguards are already installed in {}. Change them with `kubectl safeguards update`",
            cluster.context
        );

        let mut extra_args: Vec<String> = Vec::new();
        if !named.contains_key("level") {
            flags.level = Some(prompt::level()?);
            extra_args.extend(flags.level.into_iter().flat_map(|level| ["--level".into(), format!("{level:?}")]));
        }
        let platform = platform_namespaces(&namespace_names(&cluster).await?);
        let mut base = Fields::from_iter([("podSecurityStandardsLevel".into(), "Privileged".into())]);
        if !platform.is_empty() {
            base.insert(SYSTEM_EXCLUDED.into(), platform.into());
        }
        let system: Vec<String> =
            safeguards::configuration(&flags.apply(&base)?)?.spec.system_exclusions().map(String::from).collect();
        terminal::say(&format!("System namespaces, excluded: {}", system.join(", ")));
        let proposal = Proposal { cluster: &cluster, base: &base, previous: None, may_ask };
        if let Some(exit) = self.preview.preview_and_confirm(proposal, &mut flags, extra_args).await? {
            return Ok(exit);
        }

        let source = image_source(&self.image, &cluster, may_ask).await?;
        let steps = Steps::start();
        let mut hosting = self.hosting.apply(default_hosting(&cluster).await?);
        let installer = Installer { cluster: &cluster, progress: &steps, timeout: self.waiting.timeout() };
        installer.provide_image(&source, &self.image, &mut hosting).await?;
        let settings = installer.create(&flags.apply(&base)?, &hosting).await?;
        drop(steps);
        describe::print_change(
            &settings,
            self.waiting.timeout().is_some(),
            install::health::Provisioning::Creating,
            &self.output,
        )
    }
}

/// What an interrupted `create` or `delete` left behind does not count.
async fn is_installed(cluster: &Cluster) -> Result<bool, ApiError> {
    let settings = DeploymentSafeguards::read(cluster).await.ignore_status(&[ApiError::FORBIDDEN])?.flatten();
    Ok(settings.is_some_and(|settings| settings.unfinished_command().is_none()))
}
