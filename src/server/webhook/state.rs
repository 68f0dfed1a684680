//! What the server knows. In a cluster the controller keeps it current; standalone it is set once.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use admission::cluster_state::ClusterState;
use admission::config::Configuration;
use arc_swap::ArcSwapOption;
use cluster::Cluster;
use kubewarden_host::Modules;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::{Notify, watch};

use super::callers::Callers;
use super::groups::ServedGroups;
use super::metrics::Metrics;
use super::questions::KnownOperators;

/// A third of the `timeoutSeconds` in our registration.
const CATCH_UP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct State {
    /// `None` while there is no configuration, when every request is allowed.
    pub config: ArcSwapOption<Configuration>,
    pub certificate: ArcSwapOption<CertifiedKey>,
    pub metrics: Metrics,
    /// For what the caches lack. Unset when standalone.
    pub cluster: OnceLock<Cluster>,
    /// The policy groups' compiled modules. Unset when standalone.
    pub modules: OnceLock<Arc<Modules>>,
    pub callers: Callers,
    /// Set once the configuration, the caches and the certificate are loaded.
    pub ready: OnceLock<()>,
    /// When a probe first found it ready, after which the Service leads here.
    pub first_ready_probe: OnceLock<Instant>,
    /// Asks the controller to read the configuration again.
    pub reload: Notify,
    /// True from SIGTERM on.
    pub stopping: watch::Sender<bool>,
    pub groups: ServedGroups,
    pub(super) cluster_state: RwLock<ClusterState>,
    pub(super) operators: KnownOperators,
    generation: AtomicI64,
    loaded: Notify,
}

impl State {
    pub fn cluster_state(&self) -> RwLockReadGuard<'_, ClusterState> {
        self.cluster_state.read_recursive()
    }

    pub fn cluster_state_mut(&self) -> RwLockWriteGuard<'_, ClusterState> {
        self.cluster_state.write()
    }

    pub fn generation(&self) -> i64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn load(&self, config: Option<Configuration>, generation: i64) {
        self.config.store(config.map(Arc::new));
        self.generation.store(generation, Ordering::Release);
        self.metrics.generation.set(generation);
        self.loaded.notify_waiters();
    }

    /// Waits a moment for the configuration that the API server's registration already reflects.
    pub async fn catch_up(&self, generation: i64) {
        let deadline = tokio::time::Instant::now() + CATCH_UP;
        loop {
            let loaded = self.loaded.notified();
            if self.generation() >= generation {
                return;
            }
            self.reload.notify_one();
            if tokio::time::timeout_at(deadline, loaded).await.is_err() {
                return;
            }
        }
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("State").finish_non_exhaustive()
    }
}

impl ResolvesServerCert for State {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.certificate.load_full()
    }
}
