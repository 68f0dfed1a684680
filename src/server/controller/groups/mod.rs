//! Keeps this replica's policy groups loaded, and their registration and statuses current.
//!
//! The loader compiles each stored group, and records how that went. The registrar turns those records into webhooks
//! and statuses. They are separate loops because a replica that is stopping must go on loading, and stop writing.

mod grants;
mod loader;
mod registrar;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cluster::{ApiError, Cluster, GroupDefinitions, registration, types};
use futures::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;
use kubewarden_host::Modules;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::loader::{LoadState, Loader, TrackedGroup};
pub(super) use self::registrar::Registrar;
use super::backoff::WriteBackoff;
use super::reconcile::is_reachable;
use super::{RETRY_INTERVAL, watch_all};
use crate::webhook::State;

/// Lets a burst of changes become one pass.
const DEBOUNCE: Duration = Duration::from_millis(30);
/// A replica should not take requests before its modules are loaded, but no group may keep it from starting.
const MAX_FIRST_LOAD: Duration = Duration::from_secs(15);

/// What the loader and the registrar share.
#[derive(Default)]
pub struct GroupController {
    /// The keys are those of `StoredGroup::key`.
    tracked: Mutex<HashMap<String, TrackedGroup>>,
    /// Whether the loader has tried every group of its latest list.
    has_tried_all: watch::Sender<bool>,
    pub needs_registering: Notify,
}

impl GroupController {
    pub async fn loaded(&self) {
        let mut has_tried_all = self.has_tried_all.subscribe();
        _ = tokio::time::timeout(MAX_FIRST_LOAD, has_tried_all.wait_for(|has_tried| *has_tried)).await;
    }

    fn update_has_tried_all(&self, tracked: &HashMap<String, TrackedGroup>) {
        self.has_tried_all.send_replace(!tracked.values().any(|group| matches!(group.state, LoadState::Loading)));
    }

    /// It notifies `crds_changed` of every change to the groups' CRDs, since the status records who owns them.
    pub async fn run_loader(
        self: &Arc<Self>,
        cluster: &Cluster,
        state: &Arc<State>,
        modules: &Arc<Modules>,
        crds_changed: &Notify,
    ) {
        let watch_crds = watch_all(cluster, GroupDefinitions::addresses()).for_each(async |_| {
            state.groups.relist.notify_one();
            crds_changed.notify_one();
        });
        // A watch on a type that does not exist would fail and log for ever.
        let crds_are_ours = watch::Sender::new(false);
        let watch_groups = async {
            let mut crds_are_ours = crds_are_ours.subscribe();
            while crds_are_ours.wait_for(|are_ours| *are_ours).await.is_ok() {
                tokio::select! {
                    () = self.watch_groups(cluster, state) => {}
                    _ = crds_are_ours.wait_for(|are_ours| !are_ours) => {}
                }
            }
        };
        let load = async {
            let mut loader = Loader::new(self.clone(), cluster.clone(), state.clone(), modules.clone());
            loop {
                match loader.pass().await {
                    Ok(definitions) => {
                        crds_are_ours.send_replace(definitions == GroupDefinitions::Ours);
                        self.needs_registering.notify_one();
                        state.groups.relist.notified().await;
                        tokio::time::sleep(DEBOUNCE).await;
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot list the policy groups");
                        tokio::time::sleep(RETRY_INTERVAL).await;
                    }
                }
            }
        };
        tokio::join!(watch_crds, watch_groups, load);
    }

    /// Ignores changes to a status. Otherwise two replicas that word a status differently would overwrite each other
    /// without end.
    async fn watch_groups(&self, cluster: &Cluster, state: &State) {
        let mut events = watch_all(cluster, types::GROUPS.map(|resource| resource.at("", "")));
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(group) | Event::InitApply(group) if self.tracks_generation(&group.metadata) => {}
                _ => state.groups.relist.notify_one(),
            }
        }
    }

    fn tracks_generation(&self, metadata: &ObjectMeta) -> bool {
        let tracked = self.tracked.lock();
        tracked
            .values()
            .any(|group| metadata.uid.as_ref() == Some(&group.uid) && metadata.generation == Some(group.generation))
    }

    pub async fn run_registrar(&self, cluster: &Cluster, state: &State) {
        let watch_registration = cluster.watch(&registration::groups::address()).for_each(async |_| {
            state.callers.reload.notify_one();
            self.needs_registering.notify_one();
        });
        let register = async {
            // A group fails closed by default, so none is registered before the API server can reach this replica.
            while !is_reachable(state) {
                tokio::time::sleep(DEBOUNCE * 4).await;
            }
            let mut registrar = Registrar::new(self, cluster, state);
            let mut backoff = WriteBackoff::default();
            loop {
                match registrar.pass().await {
                    Ok(has_undone_a_change) => {
                        backoff.pause(has_undone_a_change).await;
                        self.needs_registering.notified().await;
                    }
                    Err(error) if error.is(ApiError::CONFLICT) => tokio::time::sleep(DEBOUNCE).await,
                    Err(error) => {
                        tracing::warn!(%error, "cannot register the policy groups");
                        tokio::time::sleep(RETRY_INTERVAL).await;
                    }
                }
            }
        };
        tokio::join!(watch_registration, register);
    }
}
