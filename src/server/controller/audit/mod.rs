//! Schedules the background audit. When a pass is due, whichever replica takes the Lease makes it.

pub(super) mod lease;
mod pass;
mod reports;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use admission::config::Configuration;
use cluster::{ApiError, Cluster, ConnectError, ConnectionOptions, DeploymentSafeguards, PolicyReports, with_causes};
use jiff::Timestamp;
use kubewarden_host::Modules;
use scan::ScanError;
use serde_json::{Value, json};
use tokio::sync::oneshot::error::RecvError;

use self::lease::{HeldLease, LEASE_DURATION};
use self::pass::{Pass, patch_audit_status};
use crate::webhook::State;

/// How soon a replica notices a new configuration, or that the Lease has become free.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The pause after a failed pass. It doubles with each failure in a row, up to `MAX_DOUBLINGS` times.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const MAX_DOUBLINGS: u32 = 5;
/// While the audit is off, this is how often a replica looks for reports. One look is not enough, because writes that
/// a cancelled pass has already sent can arrive after it.
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
enum AuditError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Scan(#[from] ScanError),
    #[error(transparent)]
    CannotStartThread(#[from] std::io::Error),
    #[error("its thread panicked")]
    Panicked(#[from] RecvError),
}

pub struct Auditor<'a> {
    pub cluster: &'a Cluster,
    pub connection: &'a ConnectionOptions,
    pub modules: &'a Arc<Modules>,
    pub state: &'a State,
}

impl Auditor<'_> {
    pub async fn run(&self) {
        // There is nothing to do before `next_check`, unless the configuration gets a new generation.
        let mut next_check = Timestamp::MIN;
        let mut checked_generation = 0;
        let mut failures = 0;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let generation = self.state.generation();
            let Some(config) = self.state.config.load_full() else { continue };
            if config.spec.suspended || (generation == checked_generation && Timestamp::now() < next_check) {
                continue;
            }
            checked_generation = generation;
            match self.audit_if_due(config, generation, failures > 0).await {
                Ok(due) => {
                    next_check = due;
                    failures = 0;
                }
                Err(error) => {
                    let message = format!("the background audit failed: {}", with_causes(&error));
                    tracing::warn!("{message}");
                    _ = patch_audit_status(self.cluster, json!({"errors": [format!("{message:.1000}")]})).await;
                    next_check = Timestamp::now() + PAUSE_AFTER_FAILURE * 2_u32.pow(failures.min(MAX_DOUBLINGS));
                    failures += 1;
                }
            }
        }
    }

    /// Returns when to check again.
    async fn audit_if_due(
        &self,
        config: Arc<Configuration>,
        generation: i64,
        is_retry: bool,
    ) -> Result<Timestamp, AuditError> {
        let Some(interval) = config.audit_interval else {
            self.remove_results().await?;
            return Ok(Timestamp::now() + CLEAN_UP_INTERVAL);
        };
        // A failed pass may have written its summary and not its reports, so a retry does not trust the status.
        let due_later = async || if is_retry { Ok(None) } else { self.due_later(generation, interval).await };
        if let Some(due) = due_later().await? {
            return Ok(due);
        }
        if let Some(lease) = HeldLease::acquire(self.cluster, LEASE_DURATION).await? {
            let pass = Pass { connection: self.connection.clone(), modules: self.modules.clone(), config, generation };
            let work = async {
                // Another replica may have finished a pass and released the Lease since the first check.
                if due_later().await?.is_some() {
                    return Ok(());
                }
                tokio::select! {
                    finished = pass.run_on_idle_thread() => finished,
                    // A pass can take minutes, and a new configuration may turn it off or make its results wrong.
                    () = self.generation_changes_from(generation) => Ok(()),
                }
            };
            lease.hold_during(work).await??;
        }
        Ok(Timestamp::now())
    }

    async fn remove_results(&self) -> Result<(), ApiError> {
        // The status cannot tell whether there are reports: one replica may have cleared it while another was still
        // writing them.
        PolicyReports::discover(self.cluster).await?.remove_ours().await?;
        if DeploymentSafeguards::read(self.cluster).await?.is_some_and(|safeguards| safeguards.audit().is_some()) {
            patch_audit_status(self.cluster, Value::Null).await?;
        }
        Ok(())
    }

    /// When the next pass is due according to the status. Returns `None` if it is due now.
    async fn due_later(&self, generation: i64, interval: Duration) -> Result<Option<Timestamp>, ApiError> {
        let latest = DeploymentSafeguards::read(self.cluster).await?.and_then(|safeguards| safeguards.audit());
        let due = match latest {
            Some(audit) if audit.observed_generation >= generation => {
                audit.time.and_then(|time| time.checked_add(interval).ok())
            }
            _ => None,
        };
        Ok(due.filter(|due| *due > Timestamp::now()))
    }

    async fn generation_changes_from(&self, generation: i64) {
        while self.state.generation() == generation {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
