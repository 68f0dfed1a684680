//! Keeps the engine's facts in step with the cluster.

use bumpalo::Bump;
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use tokio::sync::watch;

use crate::cluster::{Cluster, ResourceType};
use crate::model::facts::Facts;
use crate::model::json::node_from_value;
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::webhook::State;

#[derive(Default)]
pub struct Caches {
    /// The kinds that have been listed at least once.
    listed: watch::Sender<Vec<Kind>>,
}

impl Caches {
    pub async fn loaded(&self) {
        _ = self.listed.subscribe().wait_for(|listed| Facts::KINDS.iter().all(|kind| listed.contains(kind))).await;
    }

    pub async fn run(&self, cluster: &Cluster, state: &State) {
        futures::future::join_all(Facts::KINDS.map(|kind| self.follow(kind, cluster, state))).await;
    }

    async fn follow(&self, kind: Kind, cluster: &Cluster, state: &State) {
        let resource = ResourceType::of(kind);
        let mut events = std::pin::pin!(cluster.watch(&resource.at("", "")));
        // A new listing is gathered apart, so that requests never meet half of one.
        let mut listing = Facts::default();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listing = Facts::default(),
                Event::InitApply(object) => learn(&mut listing, &resource, object),
                Event::InitDone => {
                    state.facts_mut().replace(kind, std::mem::take(&mut listing));
                    self.listed.send_modify(|listed| listed.extend((!listed.contains(&kind)).then_some(kind)));
                }
                Event::Apply(object) => {
                    let mut facts = state.facts_mut();
                    forget(&mut facts, kind, &object);
                    learn(&mut facts, &resource, object);
                }
                Event::Delete(object) => forget(&mut state.facts_mut(), kind, &object),
            }
        }
    }
}

fn forget(facts: &mut Facts, kind: Kind, object: &DynamicObject) {
    let metadata = &object.metadata;
    facts.forget(kind, metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default());
}

fn learn(facts: &mut Facts, resource: &ResourceType, object: DynamicObject) {
    let (DynamicObject { metadata, mut data, .. }, arena) = (object, Bump::new());
    data["metadata"] = serde_json::json!({"name": metadata.name, "labels": metadata.labels});
    match Object::read_as(node_from_value(&arena, &data), &resource.api_version, &resource.kind, &[]) {
        Ok(object) => facts.learn(metadata.namespace.as_deref().unwrap_or_default(), &object),
        Err(error) => {
            tracing::warn!(kind = %resource.kind, name = metadata.name, %error, "cannot read a cached object")
        }
    }
}
