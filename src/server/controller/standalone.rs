//! Loads the policies of a server that runs from files, with no installation in a cluster.

use std::sync::Arc;
use std::time::Duration;

use admission::config::Configuration;
use cluster::Cluster;
use kubewarden::{Group, Host};
use kubewarden_host::{HostMode, Modules, NetworkHost};
use tokio::time::error::Elapsed;
use wasm::MemoryLimits;

use super::caches::Caches;
use crate::webhook::State;

const MAX_FIRST_LISTING: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum StandaloneError {
    #[error("the policy {policy} cannot be loaded: {field}: {problem}")]
    PolicyNotLoaded { policy: String, field: String, problem: String },
    #[error("cannot list the cluster's Services, Namespaces and LimitRanges; the log above says why")]
    CachesNotLoaded(#[from] Elapsed),
}

/// Fails unless every module loads and accepts its settings. It only reads from the `cluster`.
pub async fn load_once(
    mut groups: Vec<Group>,
    config: &Configuration,
    cluster: Option<Cluster>,
    state: &Arc<State>,
    limits: MemoryLimits,
) -> Result<(), StandaloneError> {
    let modules = Modules::new(limits, None);
    let network_host = Arc::new(NetworkHost::new(config, cluster.clone(), HostMode::Server));
    futures::future::join_all(groups.iter_mut().map(|group| modules.load(group, &network_host))).await;
    for group in groups {
        let policy = group.name.clone();
        if let Some(error) = group.load_error() {
            return Err(StandaloneError::PolicyNotLoaded { policy, field: error.field, problem: error.problem });
        }
        state.groups.publish(&policy, 0, Some(group), &state.metrics);
    }
    state.groups.host.store(Some(Arc::new(network_host as Arc<dyn Host>)));
    let Some(cluster) = cluster else { return Ok(()) };
    let caches = Arc::new(Caches::default());
    tokio::spawn({
        let caches = caches.clone();
        let state = state.clone();
        async move { caches.run(&cluster, &state).await }
    });
    Ok(tokio::time::timeout(MAX_FIRST_LISTING, caches.loaded()).await?)
}
