//! Watches that outlive disconnections.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use model::kind::group_and_version;

use super::{Address, Cluster};

/// AKS's load balancer silently drops a connection that is idle for 240 s.
const WATCH_SECONDS: u32 = 200;
const RETRY: Duration = Duration::from_secs(1);

impl Cluster {
    /// Events for a collection, or for the one object that `address` names. Errors are logged and retried.
    pub fn watch(&self, address: &Address) -> impl Stream<Item = Event<DynamicObject>> + Send + use<> {
        let resource = ApiResource {
            group: address.resource.group().into(),
            version: group_and_version(&address.resource.api_version).1.into(),
            api_version: address.resource.api_version.to_string(),
            kind: address.resource.kind.to_string(),
            plural: address.resource.plural.to_string(),
        };
        let api: Api<DynamicObject> = match address.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), &resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        let mut config = watcher::Config::default().timeout(WATCH_SECONDS);
        if !address.name.is_empty() {
            config = config.fields(&format!("metadata.name={}", address.name));
        }
        let watched = address.to_string();
        watcher::watcher(api, config).filter_map(move |event| {
            let event = event.inspect_err(|error| tracing::warn!(%watched, %error, "watch failed")).ok();
            async {
                if event.is_none() {
                    tokio::time::sleep(RETRY).await;
                }
                event
            }
        })
    }
}
