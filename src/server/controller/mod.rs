//! The server's upkeep in a cluster: its configuration, caches, policy groups, certificate, registrations and status.
//!
//! Every replica does all of it but the audit, with no leader: all of them want the same result.

mod audit;
mod caches;
mod configuration;
mod groups;
mod reconcile;
mod rotation;
mod standalone;
mod status;

use std::sync::Arc;
use std::time::Duration;

use cluster::registration::Phase;
use cluster::{Cluster, ConnectionOptions, Settings};
use futures::StreamExt;
use kubewarden_host::Modules;
use tokio::sync::Notify;
use wasm::MemoryLimits;

use self::configuration::keep_configured;
use self::reconcile::keep_registered;
use self::rotation::Rotation;
pub use self::standalone::load_once;
use crate::webhook::State;

const RETRY: Duration = Duration::from_secs(1);

/// Runs for as long as the server does.
pub async fn run(
    cluster: Cluster,
    connection: &ConnectionOptions,
    state: Arc<State>,
    certificate_lifetime: Duration,
    limits: MemoryLimits,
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
    let reconcile = async {
        configured.notified().await;
        tokio::join!(groups.follow(&cluster, &state, modules, &changed), keep_up)
    };
    tokio::join!(
        watch_ours,
        watch_settings,
        keep_configured(&cluster, &state, &configured),
        caches.run(&cluster, &state),
        reconcile
    );
}
