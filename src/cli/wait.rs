//! `wait`

use std::time::{Duration, Instant};

use cluster::{ApiError, Cluster, DeploymentSafeguards};
use install::health::{Health, Provisioning};
use install::leftovers;

use super::output::{Output, Query};
use super::target::Target;
use super::{Exit, describe};

/// Wait for a change that was started with --no-wait, or by kubectl
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards wait --created
  kubectl safeguards wait --deleted --timeout 60")]
pub struct Wait {
    #[command(flatten)]
    goal: Goal,
    /// How long to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u32,
    /// How long to pause between checks
    #[arg(long, value_name = "SECONDS", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
    // az accepts these on every command, and prints nothing here.
    #[command(flatten)]
    _output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Goal {
    /// Until the webhook is installed and answers
    #[arg(long)]
    created: bool,
    /// Until the stored configuration is in force
    #[arg(long)]
    updated: bool,
    /// Until nothing of it is left
    #[arg(long)]
    deleted: bool,
    /// Until the configuration exists
    #[arg(long)]
    exists: bool,
    /// Until a JMESPath expression is true of the name and properties that `show` gives
    #[arg(long, value_name = "JMESPATH", value_parser = Query::parse)]
    custom: Option<Query>,
}

impl Wait {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let cluster = self.target.connect().await?;
        let started = Instant::now();
        let timeout = Duration::from_secs(self.timeout.into());
        let mut has_connected = false;
        loop {
            let obstacle = match self.obstacle(&cluster).await {
                Ok(None) => return Ok(Exit::Success),
                Ok(Some(obstacle)) => obstacle,
                // An API server may restart during a long wait.
                Err(error) if has_connected && matches!(error.downcast_ref(), Some(ApiError::Unreachable { .. })) => {
                    error.to_string()
                }
                Err(error) => return Err(error),
            };
            has_connected = true;
            anyhow::ensure!(started.elapsed() < timeout, "timed out after {} s: {obstacle}", self.timeout);
            tokio::time::sleep(
                Duration::from_secs(self.interval.into()).min(timeout.saturating_sub(started.elapsed())),
            )
            .await;
        }
    }

    /// What stands between now and the goal.
    async fn obstacle(&self, cluster: &Cluster) -> anyhow::Result<Option<String>> {
        if self.goal.deleted {
            return Ok(leftovers(cluster, false).await?.first().map(|left| format!("{} is still there", left.address)));
        }
        let Some(settings) = DeploymentSafeguards::read(cluster).await? else {
            return Ok(Some("safeguards are not installed".into()));
        };
        if self.goal.exists {
            return Ok(None);
        }
        settings
            .error()
            .map_or(Ok(()), |error| Err(anyhow::anyhow!("the stored configuration is invalid: {error}")))?;
        let health = Health::check(cluster, &settings).await?;
        if let Some(condition) = &self.goal.custom {
            let data = describe::as_data(&describe::spec_in_force(&settings), health.provisioning);
            return Ok((!condition.holds_for(&data)?).then(|| "the condition is not true".into()));
        }
        let fault = health.faults().next().map(|fault| format!("{}: {}", fault.name, fault.detail));
        Ok((health.provisioning != Provisioning::Succeeded)
            .then(|| fault.unwrap_or(format!("it is still {:?}", health.provisioning))))
    }
}
