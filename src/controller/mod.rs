//! The server's upkeep in a cluster: its configuration, caches, policy groups, certificate, registrations and status.
//!
//! Every replica does all of it but the audit, with no leader. Writes are conditional, and all replicas want the same result.

mod audit;
mod caches;
pub mod certificate;
mod groups;
mod rotation;
mod standalone;
mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::Notify;

use self::rotation::Rotation;
pub use self::standalone::load_once;
use crate::cluster::registration::{self, Phase, Writer};
use crate::cluster::{ApiError, Cluster, ConnectionOptions, Settings, Tolerate};
use crate::host::Modules;
use crate::wasm::Limits;
use crate::webhook::State;

const RETRY: Duration = Duration::from_secs(1);
/// For the kubelet to report this Pod ready, and kube-proxy to route to it.
const UNTIL_ROUTED: Duration = Duration::from_millis(1500);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// Runs for as long as the server does.
pub async fn run(
    cluster: Cluster,
    connection: &ConnectionOptions,
    state: Arc<State>,
    certificate_lifetime: Duration,
    limits: Limits,
) {
    _ = state.cluster.set(cluster.clone());
    let (changed, groups) = (Notify::new(), Arc::new(groups::Groups::default()));
    let watched = [Phase::Mutate.address(), Phase::Validate.address(), rotation::secret()];
    let watch_ours = futures::stream::select_all(watched.iter().map(|address| cluster.watch(address).boxed()))
        .for_each(async |_| {
            changed.notify_one();
            groups.needs_registering.notify_one();
        });
    let watch_settings = cluster.watch(&Settings::address()).for_each(async |_| {
        state.reload.notify_one();
        changed.notify_one();
    });
    let modules = &Arc::new(Modules::new(limits, None));
    let auditor = audit::Auditor { cluster: &cluster, connection, modules, state: &state };
    let caches = caches::Caches::default();
    let (configured, rotation) = (Notify::new(), Rotation::new(certificate_lifetime));
    let keep_up = async {
        tokio::join!(caches.loaded(), groups.loaded());
        let mut stopping = state.stopping.subscribe();
        // A replica that is being replaced must not argue with its successor.
        tokio::select! {
            () = keep_registered(&cluster, &state, rotation, &changed) => {}
            () = groups.keep_registered(&cluster, &state) => {}
            () = auditor.keep_auditing() => {}
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
    };
    let upkeep = async {
        configured.notified().await;
        tokio::join!(groups.follow(&cluster, &state, modules, &changed), keep_up)
    };
    tokio::join!(
        watch_ours,
        watch_settings,
        keep_configured(&cluster, &state, &configured),
        caches.run(&cluster, &state),
        upkeep
    );
}

/// Reads the configuration when a watch or a request says that it has changed. A watch alone can lag.
async fn keep_configured(cluster: &Cluster, state: &State, configured: &Notify) {
    let mut loaded: Option<(String, i64)> = None;
    loop {
        match Settings::read(cluster).await {
            Ok(settings) => {
                let version = settings.as_ref().map(|settings| (settings.uid().to_owned(), settings.generation()));
                if version != loaded {
                    load(state, settings.as_ref());
                    loaded = version;
                }
                state.metrics.audit.set(settings.as_ref().and_then(Settings::audit));
                configured.notify_one();
                tokio::time::sleep(Duration::from_millis(20)).await;
                state.reload.notified().await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the configuration");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

fn load(state: &State, settings: Option<&Settings>) {
    let generation = settings.map_or(0, Settings::generation);
    match settings.and_then(Settings::error) {
        Some(error) => tracing::error!(generation, %error, "invalid configuration; the last valid one stays in force"),
        None => tracing::info!(generation, "configuration loaded"),
    }
    state.load(settings.and_then(Settings::policy_in_force), generation);
    state.groups.relist.notify_one();
}

async fn keep_registered(cluster: &Cluster, state: &State, mut rotation: Rotation, changed: &Notify) {
    let mut pacer = Pacer::default();
    loop {
        let is_reachable = is_reachable(state);
        let pass = async {
            let material = rotation.ensure(cluster).await?;
            let server_minor = cluster.server_minor().await?;
            state.facts_mut().server_minor = server_minor;
            status::record_surroundings(cluster).await.tolerate(&[ApiError::CONFLICT])?;
            let has_written = registration::reconcile(cluster, Writer::Server { is_reachable }).await?;
            rotation.serve_once_trusted(material, state);
            state.ready.get_or_init(|| tracing::info!("ready"));
            status::update(cluster).await?;
            anyhow::Ok(has_written)
        };
        let next = match pass.await {
            Ok(has_written) => {
                pacer.pause(has_written).await;
                if is_reachable { rotation.next_check() } else { Duration::from_millis(250) }
            }
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "upkeep failed");
                pacer.pause(false).await;
                RETRY
            }
        };
        _ = tokio::time::timeout(next, changed.notified()).await;
    }
}

fn is_reachable(state: &State) -> bool {
    state.first_ready_probe.get().is_some_and(|probed| probed.elapsed() >= UNTIL_ROUTED)
}

/// Slows down where something else keeps rewriting a registration.
#[derive(Default)]
struct Pacer {
    writes_in_a_row: u32,
}

impl Pacer {
    async fn pause(&mut self, has_written: bool) {
        self.writes_in_a_row = if has_written { self.writes_in_a_row + 1 } else { 0 };
        tokio::time::sleep((Duration::from_millis(20) * 2_u32.pow(self.writes_in_a_row.min(10))).min(MAX_PAUSE)).await;
    }
}
