//! Loads each stored group in a task of its own, so that one which hangs or fails holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::{ConfigError, Configuration};
use cluster::{ApiError, Cluster, GroupDefinitions, Reason, StoredGroup};
use kubewarden::{Group, Host, MAX_PER_NAMESPACE, no_room_in_namespace};
use kubewarden_host::{BACKGROUND, HostMode, Modules, NetworkHost, spawn_low_priority};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinError};

use super::GroupController;
use super::grants::missing_grant;
use crate::webhook::State;
use crate::webhook::groups::Served;

const MIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// An access review is cheap, and an administrator who has just added the grant is waiting.
const GRANT_POLL_INTERVAL: Duration = Duration::from_secs(3);

/// Bounds the memory that tenants' downloads take.
static TENANT_DOWNLOADS: Semaphore = Semaphore::const_new(2);

/// One generation of a group, and the task that loads it. Dropping this cancels the task.
pub struct TrackedGroup {
    pub uid: String,
    pub generation: i64,
    pub state: LoadState,
    /// It is `None` for a group that its namespace has no room for.
    task: Option<AbortHandle>,
}

impl Drop for TrackedGroup {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.abort();
        }
    }
}

#[derive(Clone)]
pub enum LoadState {
    Loading,
    Loaded(Arc<Served>),
    /// A module or a grant is missing. If the group is registered already, it stays registered.
    Incomplete {
        reason: Reason,
        message: String,
    },
    Invalid(String),
}

impl LoadState {
    fn of(served: &Arc<Served>, missing_grant: Option<&ConfigError>) -> Self {
        match (served.group.load_error(), missing_grant) {
            (Some(error), _) => Self::Incomplete { reason: Reason::ModuleNotLoaded, message: error.to_string() },
            (None, Some(error)) => Self::Incomplete { reason: Reason::MissingGrant, message: error.to_string() },
            (None, None) => Self::Loaded(served.clone()),
        }
    }
}

/// The client for registries and cluster objects, and the configuration that it was built from.
#[derive(Clone)]
struct ConfiguredHost {
    network_host: Arc<NetworkHost>,
    config: Arc<Configuration>,
}

impl ConfiguredHost {
    /// Whether groups would load in the same way under `config`.
    fn suits(&self, config: &Configuration) -> bool {
        let old = &self.config.spec;
        old.registries == config.spec.registries
            && old.allowed_modules == config.spec.allowed_modules
            && old.sigstore_trust_root == config.spec.sigstore_trust_root
    }
}

enum Attempt {
    Finished,
    WorthRetrying,
}

#[derive(Clone)]
pub struct Loader {
    groups: Arc<GroupController>,
    cluster: Cluster,
    state: Arc<State>,
    modules: Arc<Modules>,
    /// It is set before the first group is loaded.
    host: Option<ConfiguredHost>,
}

impl Loader {
    pub fn new(groups: Arc<GroupController>, cluster: Cluster, state: Arc<State>, modules: Arc<Modules>) -> Self {
        Self { groups, cluster, state, modules, host: None }
    }

    /// Lists the groups, starts to load those that have changed, and forgets those that are gone.
    pub async fn pass(&mut self) -> Result<GroupDefinitions, ApiError> {
        let started = Instant::now();
        let definitions = GroupDefinitions::read(&self.cluster).await?;
        let mut stored = Vec::new();
        if definitions == GroupDefinitions::Ours
            && let Some(config) = self.state.config.load_full()
        {
            stored = StoredGroup::list(&self.cluster).await?;
            self.configure(config);
        }
        self.track(stored, started);
        Ok(definitions)
    }

    /// Has every group loaded again if the settings for registries have changed.
    fn configure(&mut self, config: Arc<Configuration>) {
        if self.host.as_ref().is_some_and(|host| host.suits(&config)) {
            return;
        }
        self.groups.tracked.lock().clear();
        let network_host = Arc::new(NetworkHost::new(&config, Some(self.cluster.clone()), HostMode::Server));
        self.state.groups.host.store(Some(Arc::new(network_host.clone() as Arc<dyn Host>)));
        self.host = Some(ConfiguredHost { network_host, config });
    }

    fn track(&self, stored: Vec<StoredGroup>, listed_at: Instant) {
        let uids: HashMap<String, String> = stored.iter().map(|group| (group.key(), group.uid().into())).collect();
        let mut tracked = self.groups.tracked.lock();
        tracked.retain(|key, group| uids.get(key) == Some(&group.uid));
        self.state.groups.keep_only(&uids, listed_at, &self.state.metrics);
        let mut count_by_namespace: HashMap<String, usize> = HashMap::new();
        for group in stored {
            let count = count_by_namespace.entry(group.namespace().into()).or_default();
            *count += 1;
            let has_room = group.namespace().is_empty() || *count <= MAX_PER_NAMESPACE;
            let is_unchanged = tracked
                .get(&group.key())
                .is_some_and(|known| known.generation == group.generation() && known.task.is_some() == has_room);
            if !is_unchanged {
                tracked.insert(group.key(), self.start(group, has_room));
            }
        }
        self.groups.update_has_tried_all(&tracked);
    }

    fn start(&self, stored: StoredGroup, has_room: bool) -> TrackedGroup {
        let uid = stored.uid().to_owned();
        let generation = stored.generation();
        if !has_room {
            self.publish(&stored, None);
            return TrackedGroup { uid, generation, state: LoadState::Invalid(no_room_in_namespace()), task: None };
        }
        let task = BACKGROUND.spawn(self.clone().load_with_retries(stored.into())).abort_handle();
        TrackedGroup { uid, generation, state: LoadState::Loading, task: Some(task) }
    }

    async fn load_with_retries(self, stored: Arc<StoredGroup>) {
        let Some(host) = &self.host else { return };
        let mut pause = MIN_RETRY_INTERVAL;
        while let Ok(Attempt::WorthRetrying) = self.attempt(&stored, host.clone()).await {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MAX_RETRY_INTERVAL);
        }
    }

    async fn attempt(&self, stored: &Arc<StoredGroup>, host: ConfiguredHost) -> Result<Attempt, JoinError> {
        let ConfiguredHost { network_host, config } = host;
        let source = stored.clone();
        let parsing = spawn_low_priority(move || Group::from_resource(source.as_json(), source.namespace(), &config));
        let group = match parsing.await? {
            Ok(group) => self.load_modules(group, network_host).await?,
            Err(error) => {
                self.record(stored, || {
                    self.publish(stored, None);
                    LoadState::Invalid(error.to_string())
                });
                return Ok(Attempt::Finished);
            }
        };
        let if_not_loaded = if group.has_refused_settings() { Attempt::Finished } else { Attempt::WorthRetrying };
        let missing = missing_grant(&self.cluster, &group).await;
        let mut published = None;
        self.record(stored, || {
            published = self.publish(stored, Some(group));
            published.as_ref().map_or(LoadState::Loading, |served| LoadState::of(served, missing.as_ref()))
        });
        let Some(served) = published else { return Ok(Attempt::Finished) };
        if let Some(error) = served.group.load_error() {
            tracing::warn!(group = stored.key(), %error, "cannot load a policy group");
            return Ok(if_not_loaded);
        }
        self.wait_for_grants(stored, &served, missing).await;
        Ok(Attempt::Finished)
    }

    async fn load_modules(&self, mut group: Group, network_host: Arc<NetworkHost>) -> Result<Group, JoinError> {
        // Until its modules are downloaded, a group that has any reports a load error.
        let is_tenant_download = group.tenant().is_some() && group.load_error().is_some();
        let permit = if is_tenant_download { TENANT_DOWNLOADS.acquire().await.ok() } else { None };
        let modules = self.modules.clone();
        // Compiling cannot be interrupted. So it has a task of its own, which keeps the permit even if an edit of the
        // group cancels this one.
        let loading = BACKGROUND.spawn(async move {
            modules.load(&mut group, &network_host).await;
            drop(permit);
            group
        });
        loading.await
    }

    async fn wait_for_grants(&self, stored: &StoredGroup, served: &Arc<Served>, mut missing: Option<ConfigError>) {
        while missing.is_some() {
            tokio::time::sleep(GRANT_POLL_INTERVAL).await;
            let missing_now = missing_grant(&self.cluster, &served.group).await;
            if missing_now != missing {
                missing = missing_now;
                self.record(stored, || LoadState::of(served, missing.as_ref()));
            }
        }
    }

    /// Hands the group to the webhook. `None` marks this generation as invalid.
    fn publish(&self, stored: &StoredGroup, group: Option<Group>) -> Option<Arc<Served>> {
        self.state.groups.publish(&stored.key(), stored.generation(), group, &self.state.metrics)
    }

    /// Runs `update` under the lock, records its result and wakes the registrar. It does none of that if the group has
    /// a newer task by now, so an old generation can never be published over a new one.
    fn record(&self, stored: &StoredGroup, update: impl FnOnce() -> LoadState) {
        let key = stored.key();
        let mut tracked = self.groups.tracked.lock();
        let Some(group) = tracked.get_mut(&key) else { return };
        if group.task.as_ref().map(AbortHandle::id) != Some(tokio::task::id()) {
            return;
        }
        group.state = update();
        if matches!(group.state, LoadState::Loaded(_)) {
            self.state.groups.promote(&key);
        }
        self.groups.update_has_tried_all(&tracked);
        self.groups.needs_registering.notify_one();
    }
}
