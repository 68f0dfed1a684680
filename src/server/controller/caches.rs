//! Keeps the webhook's Services, LimitRanges, ResourceQuotas, Namespaces and Nodes in step with the cluster.
//!
//! kube's reflector would store every object whole. These caches keep only the few fields that rules read.

use admission::cluster_state::ClusterState;
use bumpalo::Bump;
use cluster::{Cluster, ResourceType};
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use model::json::node_from_value;
use model::kind::Kind;
use model::object::Object;
use tokio::sync::watch;

use crate::webhook::State;

#[derive(Default)]
pub struct Caches {
    /// The kinds that have been listed at least once.
    listed: watch::Sender<Vec<Kind>>,
}

impl Caches {
    pub async fn loaded(&self) {
        let mut listed = self.listed.subscribe();
        _ = listed.wait_for(|listed| ClusterState::KINDS.iter().all(|kind| listed.contains(kind))).await;
    }

    pub async fn run(&self, cluster: &Cluster, state: &State) {
        futures::future::join_all(ClusterState::KINDS.map(|kind| self.watch_kind(kind, cluster, state))).await;
    }

    async fn watch_kind(&self, kind: Kind, cluster: &Cluster, state: &State) {
        let resource = ResourceType::of(kind);
        let mut events = std::pin::pin!(cluster.watch(&resource.at("", "")));
        // A new list replaces the cache only once it is complete, so that no review sees half of one.
        let mut listing = ClusterState::default();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listing = ClusterState::default(),
                Event::InitApply(object) => add(&mut listing, &resource, object),
                Event::InitDone => {
                    state.cluster_state_mut().replace(kind, std::mem::take(&mut listing));
                    self.listed.send_modify(|listed| {
                        if !listed.contains(&kind) {
                            listed.push(kind);
                        }
                    });
                }
                Event::Apply(object) => {
                    let mut cluster_state = state.cluster_state_mut();
                    remove(&mut cluster_state, kind, &object);
                    add(&mut cluster_state, &resource, object);
                }
                Event::Delete(object) => remove(&mut state.cluster_state_mut(), kind, &object),
            }
        }
    }
}

fn remove(cluster_state: &mut ClusterState, kind: Kind, object: &DynamicObject) {
    let metadata = &object.metadata;
    cluster_state.remove(
        kind,
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    );
}

fn add(cluster_state: &mut ClusterState, resource: &ResourceType, object: DynamicObject) {
    let DynamicObject { metadata, mut data, .. } = object;
    let arena = Bump::new();
    data["metadata"] = serde_json::json!({"name": metadata.name, "labels": metadata.labels});
    match Object::read_as(node_from_value(&arena, &data), &resource.api_version, &resource.kind, &[]) {
        Ok(object) => cluster_state.add(metadata.namespace.as_deref().unwrap_or_default(), &object),
        Err(error) => {
            tracing::warn!(kind = %resource.kind, name = metadata.name, %error, "cannot read a cached object")
        }
    }
}
