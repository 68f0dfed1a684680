//! Keeps a replica's configuration, caches, policy groups and certificate current, and writes the registrations and
//! the statuses.
//!
//! There is no leader election. Every replica derives the same objects and writes them against a `resourceVersion`.
//! Only the background audit takes a Lease.
//!
//! Each loop here waits for a `Notify`, reads what it needs from the API server, and writes what differs. The watches
//! only wake the loops. kube's `Controller` would hand them cached objects, and a registration must never be derived
//! from a configuration that is older than the registration itself.

mod audit;
mod backoff;
mod caches;
mod configuration;
mod groups;
mod reconcile;
mod rotation;
mod standalone;
mod status;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use cluster::registration::Phase;
use cluster::{Address, Cluster, ConnectionOptions, DeploymentSafeguards, tls_secret};
use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kubewarden_host::Modules;
use tokio::sync::Notify;
use wasm::MemoryLimits;

use self::audit::Auditor;
use self::caches::Caches;
use self::groups::GroupController;
use self::rotation::Rotation;
pub use self::standalone::{StandaloneError, load_once};
use crate::webhook::State;

/// How long a loop waits after an error.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Runs for as long as the server does.
pub async fn run(
    cluster: Cluster,
    connection: &ConnectionOptions,
    state: Arc<State>,
    certificate_lifetime: Duration,
    limits: MemoryLimits,
) {
    _ = state.cluster.set(cluster.clone());
    let modules = Arc::new(Modules::new(limits, None));
    _ = state.modules.set(modules.clone());
    let groups = Arc::new(GroupController::default());
    let caches = Caches::default();
    let configuration_loaded = Notify::new();
    let tokens_loaded = Notify::new();
    let needs_reconciling = Notify::new();

    let written_here = [Phase::Mutate.address(), Phase::Validate.address(), tls_secret(&cluster).address];
    let watch_own_objects = watch_all(&cluster, written_here).for_each(async |_| {
        state.callers.reload.notify_one();
        needs_reconciling.notify_one();
        groups.needs_registering.notify_one();
    });
    let watch_configuration = cluster.watch(&DeploymentSafeguards::address()).for_each(async |_| {
        state.reload.notify_one();
        needs_reconciling.notify_one();
        groups.needs_registering.notify_one();
    });
    let write_once_loaded = async {
        tokio::join!(caches.loaded(), groups.loaded(), tokens_loaded.notified());
        let auditor = Auditor { cluster: &cluster, connection, modules: &modules, state: &state };
        let mut stopping = state.stopping.subscribe();
        tokio::select! {
            () = reconcile::run(&cluster, &state, Rotation::new(certificate_lifetime), &needs_reconciling) => {}
            () = groups.run_registrar(&cluster, &state) => {}
            () = auditor.run() => {}
            // A replica that is being replaced must not undo what its successor writes.
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
    };
    let once_configured = async {
        configuration_loaded.notified().await;
        tokio::join!(groups.run_loader(&cluster, &state, &modules, &needs_reconciling), write_once_loaded)
    };
    tokio::join!(
        watch_own_objects,
        watch_configuration,
        configuration::run(&cluster, &state, &configuration_loaded),
        tokens::run(&cluster, &state, &tokens_loaded),
        caches.run(&cluster, &state),
        once_configured
    );
}

/// The events of several watches, as one stream.
fn watch_all<const N: usize>(
    cluster: &Cluster,
    addresses: [Address; N],
) -> impl Stream<Item = Event<DynamicObject>> + Unpin + use<N> {
    futures::stream::select_all(addresses.map(|address| cluster.watch(&address).boxed()))
}
