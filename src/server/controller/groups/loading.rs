//! Loads each stored group in a task of its own, so that one which hangs or fails holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::{ConfigError, Configuration, Spec};
use cluster::{ApiError, Cluster, GroupDefinitions, Reason, StoredGroup};
use kubewarden::{Group, Host, MAX_PER_NAMESPACE, no_room_in_namespace};
use kubewarden_host::{BACKGROUND, HostMode, Modules, NetworkHost, spawn_low_priority};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinError};

use super::Groups;
use super::grants::missing_grant;
use crate::webhook::State;
use crate::webhook::groups::Served;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// Asking is cheap, and an administrator is waiting.
const GRANT_RETRY: Duration = Duration::from_secs(3);

/// Bounds the memory of tenants' downloads.
static TENANT_LOADS: Semaphore = Semaphore::const_new(2);

pub struct Slot {
    pub uid: String,
    pub generation: i64,
    pub progress: Progress,
    /// `None` for a group that its namespace has no room for.
    task: Option<AbortHandle>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

#[derive(Clone)]
pub enum Progress {
    Loading,
    Loaded(Arc<Served>),
    /// It is tried again, and an entry that it has stays.
    Held {
        reason: Reason,
        message: String,
    },
    Invalid(String),
}

#[derive(Clone)]
pub struct Loader {
    groups: Arc<Groups>,
    cluster: Cluster,
    state: Arc<State>,
    modules: Arc<Modules>,
    surroundings: Option<Surroundings>,
}

/// The way to registries and objects, with the configuration that it was made from.
#[derive(Clone)]
struct Surroundings {
    network_host: Arc<NetworkHost>,
    config: Arc<Configuration>,
}

impl Loader {
    pub fn new(groups: Arc<Groups>, cluster: Cluster, state: Arc<State>, modules: Arc<Modules>) -> Self {
        Self { groups, cluster, state, modules, surroundings: None }
    }

    pub async fn pass(&mut self) -> Result<GroupDefinitions, ApiError> {
        let (started, definitions) = (Instant::now(), GroupDefinitions::read(&self.cluster).await?);
        let config = self.state.config.load_full().filter(|_| definitions == GroupDefinitions::Ours);
        let stored = if config.is_some() { definitions.our_groups(&self.cluster).await? } else { Vec::new() };
        let groups = self.groups.clone();
        let mut slots = groups.slots();
        if let Some(config) = config.filter(|config| self.is_outdated_by(&config.spec)) {
            let network_host = Arc::new(NetworkHost::new(&config, Some(self.cluster.clone()), HostMode::Server));
            self.state.groups.host.store(Some(Arc::new(network_host.clone() as Arc<dyn Host>)));
            self.surroundings = Some(Surroundings { network_host, config });
            slots.clear();
        }
        let uids: HashMap<String, String> = stored.iter().map(|group| (group.key(), group.uid().into())).collect();
        slots.retain(|key, slot| uids.get(key) == Some(&slot.uid));
        self.state.groups.keep_only(&uids, started, &self.state.metrics);
        let mut counts: HashMap<String, usize> = HashMap::new();
        for group in stored {
            let count = counts.entry(group.namespace().into()).and_modify(|count| *count += 1).or_insert(1);
            let (key, has_room) = (group.key(), group.namespace().is_empty() || *count <= MAX_PER_NAMESPACE);
            if slots
                .get(&key)
                .is_none_or(|slot| slot.generation != group.generation() || slot.task.is_some() != has_room)
            {
                slots.insert(key, self.start(group, has_room));
            }
        }
        groups.note_progress(&slots);
        Ok(definitions)
    }

    fn is_outdated_by(&self, new: &Spec) -> bool {
        self.surroundings.as_ref().map(|it| &it.config.spec).is_none_or(|old| {
            (&old.registries, &old.allowed_modules, &old.sigstore_trust_root)
                != (&new.registries, &new.allowed_modules, &new.sigstore_trust_root)
        })
    }

    fn start(&self, stored: StoredGroup, has_room: bool) -> Slot {
        let (uid, generation) = (stored.uid().to_owned(), stored.generation());
        if !has_room {
            self.publish(&stored, None);
            return Slot { uid, generation, progress: Progress::Invalid(no_room_in_namespace()), task: None };
        }
        let task = BACKGROUND.spawn(self.clone().keep_trying(stored.into())).abort_handle();
        Slot { uid, generation, progress: Progress::Loading, task: Some(task) }
    }

    async fn keep_trying(self, stored: Arc<StoredGroup>) {
        let Some(surroundings) = &self.surroundings else { return };
        let mut pause = FIRST_RETRY;
        while self.attempt(&stored, surroundings.clone()).await.is_ok_and(|could_go_better| could_go_better) {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LAST_RETRY);
        }
    }

    /// Returns whether another could go better.
    async fn attempt(&self, stored: &Arc<StoredGroup>, surroundings: Surroundings) -> Result<bool, JoinError> {
        let (source, Surroundings { network_host, config }) = (stored.clone(), surroundings);
        let group =
            match spawn_low_priority(move || Group::from_resource(&source.0, source.namespace(), &config)).await? {
                Ok(group) => group,
                Err(error) => {
                    self.record(stored, || {
                        self.publish(stored, None);
                        Progress::Invalid(error.to_string())
                    });
                    return Ok(false);
                }
            };
        let (group, is_worth_retrying) = self.load(group, network_host).await?;
        let (missing, mut served) = (missing_grant(&self.cluster, &group).await, None);
        self.record(stored, || {
            served = self.publish(stored, Some(group));
            served.as_ref().map_or(Progress::Loading, |served| progress(served, missing.as_ref()))
        });
        let Some(served) = served else { return Ok(false) };
        if let Some(error) = served.group.load_error() {
            tracing::warn!(group = stored.key(), %error, "cannot load a policy group");
            return Ok(is_worth_retrying);
        }
        self.await_grants(stored, &served, missing).await;
        Ok(false)
    }

    async fn await_grants(&self, stored: &StoredGroup, served: &Arc<Served>, mut missing: Option<ConfigError>) {
        while missing.is_some() {
            tokio::time::sleep(GRANT_RETRY).await;
            let still = missing_grant(&self.cluster, &served.group).await;
            if std::mem::replace(&mut missing, still) != missing {
                self.record(stored, || progress(served, missing.as_ref()));
            }
        }
    }

    /// Compiling cannot be interrupted, so the turn lasts until it ends, even if an edit has replaced the group.
    async fn load(&self, mut group: Group, network_host: Arc<NetworkHost>) -> Result<(Group, bool), JoinError> {
        let (modules, is_download) = (self.modules.clone(), group.tenant().is_some() && group.load_error().is_some());
        let turn = if is_download { TENANT_LOADS.acquire().await.ok() } else { None };
        let loading = BACKGROUND.spawn(async move {
            modules.load(&mut group, &network_host).await;
            let is_worth_retrying = !group.has_refused_settings();
            drop(turn);
            (group, is_worth_retrying)
        });
        loading.await
    }

    fn publish(&self, stored: &StoredGroup, group: Option<Group>) -> Option<Arc<Served>> {
        self.state.groups.publish(&stored.key(), stored.generation(), group, &self.state.metrics)
    }

    /// Takes the `step` and tells the registrar, unless this task has been replaced.
    fn record(&self, stored: &StoredGroup, step: impl FnOnce() -> Progress) {
        let (key, mut slots) = (stored.key(), self.groups.slots());
        let is_ours = |slot: &&mut Slot| slot.task.as_ref().is_some_and(|task| task.id() == tokio::task::id());
        let Some(slot) = slots.get_mut(&key).filter(is_ours) else { return };
        slot.progress = step();
        if matches!(slot.progress, Progress::Loaded(_)) {
            self.state.groups.promote(&key);
        }
        self.groups.note_progress(&slots);
        self.groups.needs_registering.notify_one();
    }
}

fn progress(served: &Arc<Served>, missing_grant: Option<&ConfigError>) -> Progress {
    match (served.group.load_error(), missing_grant) {
        (Some(error), _) => Progress::Held { reason: Reason::ModuleNotLoaded, message: error.to_string() },
        (None, Some(error)) => Progress::Held { reason: Reason::MissingGrant, message: error.to_string() },
        (None, None) => Progress::Loaded(served.clone()),
    }
}

impl Groups {
    fn note_progress(&self, slots: &HashMap<String, Slot>) {
        self.is_settled.send_replace(!slots.values().any(|slot| matches!(slot.progress, Progress::Loading)));
    }
}
