//! One pass of the background audit. It scans the cluster, and writes the summary and the reports.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use admission::config::Configuration;
use cluster::{ApiError, Cluster, ConnectionOptions, DeploymentSafeguards, Throttle};
use kubewarden_host::{BACKGROUND, Modules};
use report::Report;
use scan::audit::ClusterAudit;
use scan::{Purpose, Selector};
use serde_json::{Value, json};
use source::Diagnostic;
use tokio::sync::oneshot;

use super::{AuditError, reports, summary};

pub struct Pass {
    pub connection: ConnectionOptions,
    pub modules: Arc<Modules>,
    pub config: Arc<Configuration>,
    pub generation: i64,
}

impl Pass {
    /// The pass has threads and a connection of its own, so that reading a large cluster delays no review. Dropping
    /// the future cancels it.
    pub async fn run_on_idle_thread(self) -> Result<(), AuditError> {
        let (mut sender, outcome) = oneshot::channel();
        // Reviews use this runtime too. If the pass started it, its threads would inherit the idle priority.
        LazyLock::force(&BACKGROUND);
        std::thread::Builder::new().spawn(move || {
            lower_thread_priority();
            let finished = match tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! {
                        // A pass that has been cancelled must not send one more write.
                        biased;
                        () = sender.closed() => Ok(()),
                        finished = self.run() => finished,
                    }
                }),
                Err(error) => Err(error.into()),
            };
            _ = sender.send(finished);
        })?;
        outcome.await?
    }

    async fn run(&self) -> Result<(), AuditError> {
        let mut cluster = self.connection.connect().await?;
        cluster.throttle = Throttle::BACKGROUND;
        let started = Instant::now();
        let cluster = &cluster;
        let audit = ClusterAudit {
            cluster,
            config: &self.config,
            modules: &self.modules,
            selector: Selector::default(),
            only: &[],
            purpose: Purpose::BackgroundAudit,
        };
        let mut report: Report = audit.run(&|_, _| {}).await?;
        // A first pass over a large cluster writes thousands of reports, which the summary need not wait for.
        patch_audit_status(cluster, json!(summary::of(&report, self.generation))).await?;
        let written = match reports::synchronise(cluster, &report).await {
            Ok(written) => written,
            Err(error) => {
                report.errors.push(Diagnostic::general(error.to_string()));
                patch_audit_status(cluster, json!(summary::of(&report, self.generation))).await?;
                0
            }
        };
        tracing::info!(
            objects = report.results.len(),
            errors = report.errors.len(),
            reports_written = written,
            seconds = started.elapsed().as_secs_f32(),
            "audited"
        );
        Ok(())
    }
}

/// Uses SCHED_IDLE. A thread with only a high nice value finishes its time slice first, which delays a review by a
/// millisecond.
fn lower_thread_priority() {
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

/// Merges fields of an `AuditStatus` into `status.audit`. Null removes it.
pub async fn patch_audit_status(cluster: &Cluster, fields: Value) -> Result<(), ApiError> {
    DeploymentSafeguards::api(cluster).merge_patch_status(&json!({"status": {"audit": fields}})).await?;
    Ok(())
}
