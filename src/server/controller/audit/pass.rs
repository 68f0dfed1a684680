//! One pass: it audits the cluster, and writes the summary and the reports.

use std::sync::Arc;

use admission::config::Configuration;
use cluster::{ApiError, Cluster, ConnectionOptions, Manners, Settings};
use kubewarden_host::{BACKGROUND, Modules};
use report::Report;
use scan::audit::ClusterAudit;
use scan::{Purpose, Selector};
use serde_json::{Value, json};
use source::Diagnostic;
use tokio::sync::oneshot;

use super::{reports, summary};

pub struct Pass {
    pub connection: ConnectionOptions,
    pub modules: Arc<Modules>,
    pub config: Arc<Configuration>,
    pub generation: i64,
}

impl Pass {
    /// On threads of its own, with a connection of its own, so that reading a large cluster delays no review.
    pub async fn run_apart(self) -> anyhow::Result<()> {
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
            config: &self.config,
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
                report.errors.push(Diagnostic::general(error.to_string()));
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
pub async fn publish(cluster: &Cluster, summary: Value) -> Result<(), ApiError> {
    cluster.patch(&Settings::status_address(), &json!({"status": {"audit": summary}})).await.map(drop)
}
