//! Watches that reconnect by themselves.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{self, Event};

use crate::{Address, Cluster};

/// AKS's load balancer silently drops a connection that is idle for 240 s.
const WATCH_SECONDS: u32 = 200;
/// kube holds a whole page in memory, and an object's annotations alone can take 1.5 MiB as JSON.
const PAGE_SIZE: u32 = 20;

impl Cluster {
    /// The events of a collection, or of the one object that `address` names. Errors are logged and retried.
    pub fn watch(&self, address: &Address) -> impl Stream<Item = Event<DynamicObject>> + Send + use<> {
        let mut config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        if !address.name.is_empty() {
            config = config.fields(&format!("metadata.name={}", address.name));
        }
        let watched = address.to_string();
        watcher::watcher(address.api(self), config).backoff(EverySecond).filter_map(move |event| {
            std::future::ready(event.inspect_err(|error| tracing::warn!(%watched, %error, "watch failed")).ok())
        })
    }
}

/// kube's default backoff grows to 30 s, during which the webhook would judge requests from stale caches.
struct EverySecond;

impl Iterator for EverySecond {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

impl Backoff for EverySecond {
    fn reset(&mut self) {}
}
