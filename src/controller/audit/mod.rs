//! The background audit. Whichever replica takes the lease makes the pass.

mod lease;
mod reports;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::lease::Lease;
use crate::cluster::Manners;
use crate::cluster::{ApiError, Cluster, ConnectionOptions, PolicyReports, Settings};
use crate::config::Policy;
use crate::host::{BACKGROUND, Modules};
use crate::report::Report;
use crate::scan::Purpose;
use crate::scan::Selector;
use crate::scan::audit::ClusterAudit;
use crate::source::Remark;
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
            let (generation, policy) = (self.state.generation(), self.state.policy.load_full());
            let is_early = waiting.is_some_and(|(audited, due)| audited == generation && Timestamp::now() < due);
            let Some(policy) = policy.filter(|policy| !policy.spec.suspended && !is_early) else { continue };
            match self.take_turn(policy, generation, failures > 0).await {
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
    async fn take_turn(&self, policy: Arc<Policy>, generation: i64, is_owed: bool) -> anyhow::Result<Timestamp> {
        let Some(interval) = policy.audit_interval else {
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
            let pass = Pass { connection: self.connection.clone(), modules: self.modules.clone(), policy, generation };
            // The other replica may have finished a pass since the first look.
            lease
                .hold_during(async { if due_later().await?.is_some() { Ok(()) } else { pass.run_apart().await } })
                .await?;
        }
        Ok(Timestamp::now())
    }
}

struct Pass {
    connection: ConnectionOptions,
    modules: Arc<Modules>,
    policy: Arc<Policy>,
    generation: i64,
}

impl Pass {
    /// On threads of its own, with a connection of its own, so that reading a large cluster delays no review.
    async fn run_apart(self) -> anyhow::Result<()> {
        let (mut sender, outcome) = oneshot::channel::<anyhow::Result<()>>();
        // Reviews share these threads, which would inherit the priority of whoever starts them.
        std::sync::LazyLock::force(&BACKGROUND);
        std::thread::Builder::new().spawn(move || {
            use_idle_time();
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
            let pass = async {
                tokio::select! {
                    finished = self.run() => finished,
                    () = sender.closed() => Ok(()),
                }
            };
            let finished = runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(pass));
            _ = sender.send(finished);
        })?;
        outcome.await?
    }

    async fn run(&self) -> anyhow::Result<()> {
        let (mut cluster, started) = (self.connection.connect().await?, std::time::Instant::now());
        cluster.manners = Manners::GENTLE;
        let cluster = &cluster;
        let audit = ClusterAudit {
            cluster,
            policy: &self.policy,
            modules: &self.modules,
            selector: Selector::default(),
            only: &[],
            purpose: Purpose::BackgroundAudit,
        };
        let mut report: Report = audit.run(&|_, _| {}).await?;
        // A first pass over a large cluster writes thousands of reports, which the summary need not wait for.
        publish(cluster, json!(summary::of(&report, self.generation))).await?;
        let written = match reports::synchronise(cluster, &report).await {
            Ok(written) => written,
            Err(error) => {
                report.errors.push(Remark::general(error.to_string()));
                publish(cluster, json!(summary::of(&report, self.generation))).await.map(|()| 0)?
            }
        };
        let (objects, errors, seconds) = (report.results.len(), report.errors.len(), started.elapsed().as_secs_f32());
        tracing::info!(objects, errors, reports_written = written, seconds, "audited");
        Ok(())
    }
}

/// A thread that is merely nice finishes its time slice first, and a review would wait a millisecond for it.
fn use_idle_time() {
    #[cfg(target_os = "linux")]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};
        let idle = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
        _ = thread_priority::set_thread_priority_and_policy(
            thread_priority::thread_native_id(),
            ThreadPriority::Min,
            idle,
        );
    }
}

/// Merges fields of an `AuditStatus` into the stored one. Null removes it.
async fn publish(cluster: &Cluster, summary: Value) -> Result<(), ApiError> {
    cluster.patch(&Settings::status_address(), &json!({"status": {"audit": summary}})).await.map(drop)
}
