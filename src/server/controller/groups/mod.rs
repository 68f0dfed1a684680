//! Keeps this replica's policy groups loaded, and their registration and status in step.

mod grants;
mod loading;
mod registering;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cluster::{Cluster, GroupDefinitions, registration, types};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use kubewarden_host::Modules;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use self::loading::{Loader, Slot};
use self::registering::Registrar;
use super::RETRY;
use super::reconcile::{Pacer, is_reachable};
use crate::webhook::State;

/// Lets a burst of changes become one pass.
const GATHER: Duration = Duration::from_millis(30);
/// A replica should not take requests before its modules are loaded, but no group may keep it from starting.
const MAX_FIRST_LOAD: Duration = Duration::from_secs(15);

/// What the loader knows of each group, by key, for the registrar.
#[derive(Default)]
pub struct Groups {
    slots: Mutex<HashMap<String, Slot>>,
    /// Whether every group of the latest listing has been tried.
    is_settled: watch::Sender<bool>,
    pub needs_registering: Notify,
}

impl Groups {
    fn slots(&self) -> MutexGuard<'_, HashMap<String, Slot>> {
        self.slots.lock()
    }

    pub async fn loaded(&self) {
        _ = tokio::time::timeout(MAX_FIRST_LOAD, self.is_settled.subscribe().wait_for(|is_settled| *is_settled)).await;
    }

    /// `changed` is told when the CRDs change hands.
    pub async fn follow(
        self: &Arc<Self>,
        cluster: &Cluster,
        state: &Arc<State>,
        modules: &Arc<Modules>,
        changed: &Notify,
    ) {
        let mut loader = Loader::new(self.clone(), cluster.clone(), state.clone(), modules.clone());
        let are_ours = watch::Sender::new(false);
        let definitions = GroupDefinitions::addresses().map(|address| cluster.watch(&address).boxed());
        let watch_definitions = futures::stream::select_all(definitions).for_each(async |_| {
            state.groups.relist.notify_one();
            changed.notify_one();
        });
        let watch_groups = async {
            let mut are_ours = are_ours.subscribe();
            while are_ours.wait_for(|are_ours| *are_ours).await.is_ok() {
                tokio::select! {
                    () = self.watch_groups(cluster, state) => {}
                    _ = are_ours.wait_for(|are_ours| !are_ours) => {}
                }
            }
        };
        let load = async {
            loop {
                match loader.pass().await {
                    Ok(definitions) => {
                        are_ours.send_replace(definitions == GroupDefinitions::Ours);
                        self.needs_registering.notify_one();
                        state.groups.relist.notified().await;
                        tokio::time::sleep(GATHER).await;
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot list the policy groups");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        };
        tokio::join!(watch_definitions, watch_groups, load);
    }

    /// A new status is no news, or two replicas that word one differently would never rest.
    async fn watch_groups(&self, cluster: &Cluster, state: &State) {
        let mut events = futures::stream::select_all(types::GROUPS.map(|it| cluster.watch(&it.at("", "")).boxed()));
        while let Some(event) = events.next().await {
            let is_known = |object: &kube::api::DynamicObject| {
                let is_it = |slot: &Slot| object.metadata.uid.as_ref() == Some(&slot.uid);
                self.slots().values().any(|slot| is_it(slot) && object.metadata.generation == Some(slot.generation))
            };
            if !matches!(&event, Event::Apply(object) | Event::InitApply(object) if is_known(object)) {
                state.groups.relist.notify_one();
            }
        }
    }

    /// Starts once the API server can reach this replica, since a group fails closed.
    pub async fn keep_registered(&self, cluster: &Cluster, state: &State) {
        let watch =
            cluster.watch(&registration::groups::address()).for_each(async |_| self.needs_registering.notify_one());
        let register = async {
            let (mut registrar, mut pacer) = (Registrar::new(self, cluster, state), Pacer::default());
            while !is_reachable(state) {
                tokio::time::sleep(GATHER * 4).await;
            }
            loop {
                match registrar.pass().await {
                    Ok(has_written) => {
                        pacer.pause(has_written).await;
                        self.needs_registering.notified().await;
                    }
                    Err(error) if error.is(cluster::ApiError::CONFLICT) => tokio::time::sleep(GATHER).await,
                    Err(error) => {
                        tracing::warn!(%error, "cannot register the policy groups");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        };
        tokio::join!(watch, register);
    }
}
