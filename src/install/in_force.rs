//! Waits until the API server really acts on a configuration.

use std::time::{Duration, Instant};

use admission::config::Level;
use anyhow::bail;
use cluster::canary::{self, Canary};
use cluster::registration::{self, Writer};
use cluster::{ApiError, Settings, Tolerate};

use super::rollout::Replicas;
use super::{Hosting, Installer, POLL};

/// A cluster can have several API servers, and each loads a registration in its own time.
const ANSWERS_IN_A_ROW: u32 = 3;
/// For the API server to load a registration, where no webhook can confirm that it has.
const UNCONFIRMED_PAUSE: Duration = Duration::from_secs(1);
/// A webhook that is ready and still silent after this will not answer later.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const MAX_SILENCE_AT_WARN: Duration = Duration::from_secs(8);

pub const UNREACHABLE_CURE: &str = "Let the control plane reach the Pods in safeguards-system on port 10250, past any \
                                    firewall or NetworkPolicy. On an overlay network that it cannot route to, use \
                                    --host-network";

impl Installer<'_> {
    /// With `may_be_way_out`, Warn and suspension count as done even if the webhook is dead.
    pub(super) async fn await_in_force(&self, settings: &Settings, may_be_way_out: bool) -> anyhow::Result<()> {
        // The server would do this too, if it is alive.
        let reconciled =
            registration::reconcile(self.cluster, Writer::Cli).await.tolerate(&[ApiError::FORBIDDEN])?.is_some();
        let Some(timeout) = self.timeout else { return Ok(()) };
        self.progress.step("Waiting until the change is in force");
        let deployment = self.cluster.get(&Hosting::deployment()).await.tolerate(&[ApiError::FORBIDDEN])?;
        let is_down = deployment.is_some_and(|deployment| deployment.is_none_or(|it| Replicas::of(&it).ready == 0));
        let is_open = (may_be_way_out || settings.is_suspended())
            && reconciled
            && (settings.is_suspended()
                || settings.configuration_in_force().is_some_and(|it| it.spec.level() == Level::Warn));
        let time_budget = timeout.min(if is_open { MAX_SILENCE_AT_WARN } else { MAX_SILENCE });
        let (started, mut in_a_row) = (Instant::now(), 0);
        while !is_down && started.elapsed() < time_budget {
            in_a_row = if self.is_in_force(settings).await? { in_a_row + 1 } else { 0 };
            if in_a_row == ANSWERS_IN_A_ROW {
                return Ok(());
            }
            tokio::time::sleep(POLL / 4).await;
        }
        tokio::time::sleep(UNCONFIRMED_PAUSE).await;
        match (is_open, is_down) {
            (true, _) if settings.is_suspended() => {}
            (true, _) => self
                .progress
                .warn("the webhook does not answer, so requests pass unchecked. `kubectl safeguards show` says why"),
            (false, true) => bail!(
                "the change is stored, but no webhook Pod is ready to put it in force.\n`kubectl safeguards show` \
                 says why. To reopen the cluster, run `kubectl safeguards update --suspend`"
            ),
            (false, false) => bail!(
                "the change is stored, but the API server gets no answer from the webhook.\n{UNREACHABLE_CURE}.\nIf \
                 requests are being refused, run `kubectl safeguards update --suspend`"
            ),
        }
        Ok(())
    }

    /// The status counts too: until it is written, a later mistake would fall back to the configuration before this.
    async fn is_in_force(&self, settings: &Settings) -> anyhow::Result<bool> {
        let is_answered = match canary::ask(self.cluster).await? {
            Canary::Answered { generation, .. } => !settings.is_suspended() && generation >= settings.generation(),
            Canary::Partial => false,
            Canary::Silent => settings.is_suspended(),
            Canary::NotPermitted => true,
        };
        let observed =
            async || anyhow::Ok(Settings::require(self.cluster).await?.0["status"]["observedGeneration"].as_i64());
        Ok(is_answered && observed().await? >= Some(settings.generation()))
    }
}
