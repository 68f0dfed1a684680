//! The background audit. Whichever replica takes the lease makes the pass.

mod lease;
mod pass;
mod reports;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use admission::config::Configuration;
use cluster::{Cluster, ConnectionOptions, PolicyReports, Settings};
use jiff::Timestamp;
use kubewarden_host::Modules;
use serde_json::{Value, json};

use self::lease::Lease;
use self::pass::{Pass, publish};
use crate::webhook::State;

/// How soon a replica notices a new configuration, or that the other one has died in a pass.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

pub struct Auditor<'a> {
    pub cluster: &'a Cluster,
    pub connection: &'a ConnectionOptions,
    pub modules: &'a Arc<Modules>,
    pub state: &'a State,
}

impl Auditor<'_> {
    pub async fn keep_auditing(&self) {
        // The generation that the latest pass was for, and when the next is due.
        let (mut waiting, mut failures): (Option<(i64, Timestamp)>, u32) = (None, 0);
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let (generation, config) = (self.state.generation(), self.state.config.load_full());
            let is_early = waiting.is_some_and(|(audited, due)| audited == generation && Timestamp::now() < due);
            let Some(config) = config.filter(|config| !config.spec.suspended && !is_early) else { continue };
            match self.take_turn(config, generation, failures > 0).await {
                Ok(due) => (waiting, failures) = (Some((generation, due)), 0),
                Err(error) => {
                    let error = format!("the background audit failed: {error:#}");
                    tracing::warn!("{error}");
                    _ = publish(self.cluster, json!({"errors": [format!("{error:.1000}")]})).await;
                    (waiting, failures) =
                        (Some((generation, Timestamp::now() + AFTER_FAILURE * (1 << failures.min(5)))), failures + 1);
                }
            }
        }
    }

    /// Returns when to look again. A pass that `is_owed` broke off, perhaps after its summary and before its reports.
    async fn take_turn(&self, config: Arc<Configuration>, generation: i64, is_owed: bool) -> anyhow::Result<Timestamp> {
        let Some(interval) = config.audit_interval else {
            // Also with no status: the other replica may have cleared it while this one was still writing.
            PolicyReports::discover(self.cluster).await?.remove_ours(self.cluster).await?;
            return Ok(publish(self.cluster, Value::Null).await.map(|()| Timestamp::MAX)?);
        };
        let due_later = async || {
            let latest = Settings::read(self.cluster).await?.and_then(|settings| settings.audit());
            let latest = latest.filter(|latest| latest.observed_generation >= generation && !is_owed);
            let due = latest.and_then(|latest| latest.time?.checked_add(interval).ok());
            anyhow::Ok(due.filter(|due| *due > Timestamp::now()))
        };
        if let Some(due) = due_later().await? {
            return Ok(due);
        }
        if let Some(lease) = Lease::take(self.cluster).await? {
            let pass = Pass { connection: self.connection.clone(), modules: self.modules.clone(), config, generation };
            // The other replica may have finished a pass since the first look.
            let run = async { if due_later().await?.is_some() { Ok(()) } else { pass.run_apart().await } };
            lease.hold_during(self.while_current(generation, run)).await?;
        }
        Ok(Timestamp::now())
    }

    /// A pass can take minutes, and a new configuration may turn it off, or make its results wrong.
    async fn while_current(
        &self,
        generation: i64,
        pass: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let replaced = async {
            while self.state.generation() == generation {
                tokio::time::sleep(LOOK_AGAIN).await;
            }
        };
        tokio::select! {
            finished = pass => finished,
            () = replaced => Ok(()),
        }
    }
}
