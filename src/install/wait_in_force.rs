//! Waits until the API server really acts on a configuration.

use std::time::{Duration, Instant};

use admission::config::Level;
use cluster::canary::{self, Canary};
use cluster::registration::{self, Writer};
use cluster::{ApiError, DeploymentSafeguards, IgnoreStatus};

use crate::hosting::deployment;
use crate::rollout::Replicas;
use crate::{InstallError, Installer, POLL_INTERVAL};

/// A cluster can have several API servers, and each loads a registration in its own time.
const ANSWERS_IN_A_ROW: u32 = 3;
/// The time that the API server gets to load a registration when no webhook can confirm that it has.
const UNCONFIRMED_PAUSE: Duration = Duration::from_secs(1);
/// A webhook that is ready and still silent after this long will not answer later.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// The wait is shorter when the user may be trying to end an outage.
const MAX_SILENCE_WHEN_REOPENING: Duration = Duration::from_secs(8);

pub const UNREACHABLE_HINT: &str = "Let the control plane reach the Pods in safeguards-system on port 10250, past any \
                                    firewall or NetworkPolicy. On an overlay network that it cannot route to, use \
                                    --host-network";

/// What to do if the webhook never confirms a configuration. A suspension needs no webhook, and is always accepted.
#[derive(Clone, Copy, PartialEq)]
pub enum IfWebhookIsDead {
    Fail,
    /// Going back to Warn is how a user reopens a cluster, so it has to succeed without the webhook.
    AcceptWarn,
}

impl Installer<'_> {
    pub(crate) async fn wait_until_in_force(
        &self,
        safeguards: &DeploymentSafeguards,
        if_dead: IfWebhookIsDead,
    ) -> Result<(), InstallError> {
        // A replica would do this too, but there may be none alive.
        let reconciled =
            registration::reconcile(self.cluster, Writer::Cli).await.ignore_status(&[ApiError::FORBIDDEN])?;
        let Some(timeout) = self.timeout else { return Ok(()) };
        self.progress.step("Waiting until the change is in force");
        let is_at_warn = safeguards.configuration_in_force().is_some_and(|config| config.spec.level() == Level::Warn);
        let needs_no_webhook = safeguards.is_suspended() || (is_at_warn && if_dead == IfWebhookIsDead::AcceptWarn);
        let has_reopened = needs_no_webhook && reconciled.is_some();
        let max_silence = if has_reopened { MAX_SILENCE_WHEN_REOPENING } else { MAX_SILENCE };
        let is_down = self.has_no_ready_pod().await?;
        if !is_down && self.is_confirmed_within(safeguards, timeout.min(max_silence)).await? {
            return Ok(());
        }
        tokio::time::sleep(UNCONFIRMED_PAUSE).await;
        if !has_reopened {
            return Err(if is_down { InstallError::NoReadyPod } else { InstallError::WebhookUnreachable });
        }
        if !safeguards.is_suspended() {
            self.progress
                .warn("the webhook does not answer, so requests pass unchecked. `kubectl safeguards show` says why");
        }
        Ok(())
    }

    /// It is false if the user may not read the Deployment.
    async fn has_no_ready_pod(&self) -> Result<bool, ApiError> {
        match deployment(self.cluster).get().await {
            Ok(found) => Ok(found.is_none_or(|deployment| Replicas::of(&deployment).ready == 0)),
            Err(error) if error.is(ApiError::FORBIDDEN) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn is_confirmed_within(
        &self,
        safeguards: &DeploymentSafeguards,
        limit: Duration,
    ) -> Result<bool, InstallError> {
        let started = Instant::now();
        let mut in_a_row = 0;
        while started.elapsed() < limit {
            in_a_row = if self.is_in_force(safeguards).await? { in_a_row + 1 } else { 0 };
            if in_a_row == ANSWERS_IN_A_ROW {
                return Ok(true);
            }
            tokio::time::sleep(POLL_INTERVAL / 4).await;
        }
        Ok(false)
    }

    async fn is_in_force(&self, safeguards: &DeploymentSafeguards) -> Result<bool, InstallError> {
        let latest = DeploymentSafeguards::require(self.cluster).await?;
        // Any other later change still puts this one in force on its way.
        if latest.is_suspended() != safeguards.is_suspended() {
            return Err(InstallError::Overtaken { by: if latest.is_suspended() { "suspended" } else { "resumed" } });
        }
        let canary_agrees = match canary::ask(self.cluster).await? {
            Canary::Answered { generation, .. } => !safeguards.is_suspended() && generation >= safeguards.generation(),
            Canary::Partial => false,
            Canary::Silent => safeguards.is_suspended(),
            Canary::NotPermitted => true,
        };
        if !canary_agrees {
            return Ok(false);
        }
        // Until the status records this spec as valid, an invalid edit would fall back to the spec before it.
        Ok(latest.status.observed_generation >= Some(safeguards.generation()))
    }
}
