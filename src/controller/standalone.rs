//! Loads the policies of a server that has no installation to follow.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};

use super::caches::Caches;
use crate::cluster::Cluster;
use crate::config::Policy;
use crate::groups::{Group, Host};
use crate::host::{Modules, Outside, Pace};
use crate::wasm::Limits;
use crate::webhook::State;

const MAX_FIRST_LISTING: Duration = Duration::from_secs(60);

/// Fails unless every module loads and takes its settings. The `cluster` is only read from.
pub async fn load_once(
    mut groups: Vec<Group>,
    policy: &Policy,
    cluster: Option<Cluster>,
    state: &Arc<State>,
    limits: Limits,
) -> anyhow::Result<()> {
    let (modules, outside) =
        (Modules::new(limits, None), Arc::new(Outside::new(policy, cluster.clone(), Pace::Server)));
    futures::future::join_all(groups.iter_mut().map(|group| modules.load(group, &outside))).await;
    for group in groups {
        if let Some(error) = group.load_error() {
            bail!("the policy {} cannot be loaded: {}: {}", group.name, error.field, error.problem);
        }
        state.groups.publish(&group.name.clone(), 0, Some(group), &state.metrics);
    }
    state.groups.host.store(Some(Arc::new(outside as Arc<dyn Host>)));
    let Some(cluster) = cluster else { return Ok(()) };
    let (caches, state) = (Arc::new(Caches::default()), state.clone());
    let following = caches.clone();
    tokio::spawn(async move { following.run(&cluster, &state).await });
    let listed = tokio::time::timeout(MAX_FIRST_LISTING, caches.loaded()).await;
    listed.context("cannot list the cluster's Services, Namespaces and LimitRanges; the log above says why")
}
