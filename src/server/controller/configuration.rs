//! Keeps this replica's configuration current.

use std::time::Duration;

use cluster::{Cluster, Settings};
use tokio::sync::Notify;

use super::RETRY;
use crate::webhook::State;

/// Reads the configuration when a watch or a request says that it has changed. A watch alone can lag.
pub async fn keep_configured(cluster: &Cluster, state: &State, configured: &Notify) {
    let mut loaded: Option<(String, i64)> = None;
    loop {
        match Settings::read(cluster).await {
            Ok(settings) => {
                let version = settings.as_ref().map(|settings| (settings.uid().to_owned(), settings.generation()));
                if version != loaded {
                    load(state, settings.as_ref());
                    loaded = version;
                }
                state.metrics.audit.set(settings.as_ref().and_then(Settings::audit));
                configured.notify_one();
                tokio::time::sleep(Duration::from_millis(20)).await;
                state.reload.notified().await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the configuration");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

fn load(state: &State, settings: Option<&Settings>) {
    let generation = settings.map_or(0, Settings::generation);
    match settings.and_then(Settings::error) {
        Some(error) => tracing::error!(generation, %error, "invalid configuration; the last valid one stays in force"),
        None => tracing::info!(generation, "configuration loaded"),
    }
    state.load(settings.and_then(Settings::configuration_in_force), generation);
    state.groups.relist.notify_one();
}
