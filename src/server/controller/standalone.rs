//! Loads the policies of a server that has no installation to follow.

use std::sync::Arc;
use std::time::Duration;

use admission::config::Configuration;
use anyhow::{Context, bail};
use cluster::Cluster;
use kubewarden::{Group, Host};
use kubewarden_host::{HostMode, Modules, NetworkHost};
use wasm::MemoryLimits;

use super::caches::Caches;
use crate::webhook::State;

const MAX_FIRST_LISTING: Duration = Duration::from_secs(60);

/// Fails unless every module loads and takes its settings. The `cluster` is only read from.
pub async fn load_once(
    mut groups: Vec<Group>,
    config: &Configuration,
    cluster: Option<Cluster>,
    state: &Arc<State>,
    limits: MemoryLimits,
) -> anyhow::Result<()> {
    let (modules, network_host) =
        (Modules::new(limits, None), Arc::new(NetworkHost::new(config, cluster.clone(), HostMode::Server)));
    futures::future::join_all(groups.iter_mut().map(|group| modules.load(group, &network_host))).await;
    for group in groups {
        if let Some(error) = group.load_error() {
            bail!("the policy {} cannot be loaded: {}: {}", group.name, error.field, error.problem);
        }
        state.groups.publish(&group.name.clone(), 0, Some(group), &state.metrics);
    }
    state.groups.host.store(Some(Arc::new(network_host as Arc<dyn Host>)));
    let Some(cluster) = cluster else { return Ok(()) };
    let (caches, state) = (Arc::new(Caches::default()), state.clone());
    let following = caches.clone();
    tokio::spawn(async move { following.run(&cluster, &state).await });
    let listed = tokio::time::timeout(MAX_FIRST_LISTING, caches.loaded()).await;
    listed.context("cannot list the cluster's Services, Namespaces and LimitRanges; the log above says why")
}
