//! Loads each stored group in a task of its own, so that one which hangs or fails holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::Groups;
use crate::cluster::{ApiError, Cluster, GroupDefinitions, StoredGroup};
use crate::config::{ConfigError, Policy, Spec};
use crate::groups::{Group, Host, KindRef, MAX_PER_NAMESPACE};
use crate::host::{BACKGROUND, Modules, Outside, Pace, run_apart};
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
        reason: &'static str,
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
    /// With the configuration that it was made from.
    outside: Option<(Arc<Outside>, Arc<Policy>)>,
}

impl Loader {
    pub fn new(groups: Arc<Groups>, cluster: Cluster, state: Arc<State>, modules: Arc<Modules>) -> Self {
        Self { groups, cluster, state, modules, outside: None }
    }

    pub async fn pass(&mut self) -> Result<GroupDefinitions, ApiError> {
        let (started, definitions) = (Instant::now(), GroupDefinitions::read(&self.cluster).await?);
        let policy = self.state.policy.load_full().filter(|_| definitions == GroupDefinitions::Ours);
        let stored = if policy.is_some() { StoredGroup::list(&self.cluster).await? } else { Vec::new() };
        let groups = self.groups.clone();
        let mut slots = groups.slots();
        if let Some(policy) = policy.filter(|policy| self.is_outdated_by(&policy.spec)) {
            let outside = Arc::new(Outside::new(&policy, Some(self.cluster.clone()), Pace::Server));
            self.state.groups.host.store(Some(Arc::new(outside.clone() as Arc<dyn Host>)));
            self.outside = Some((outside, policy));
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
        self.outside.as_ref().map(|(_, policy)| &policy.spec).is_none_or(|old| {
            (&old.registries, &old.allowed_modules, &old.sigstore_trust_root)
                != (&new.registries, &new.allowed_modules, &new.sigstore_trust_root)
        })
    }

    fn start(&self, stored: StoredGroup, has_room: bool) -> Slot {
        let (uid, generation) = (stored.uid().to_owned(), stored.generation());
        if !has_room {
            self.state.groups.publish(&stored.key(), generation, None, &self.state.metrics);
            let problem = format!("a namespace can have {MAX_PER_NAMESPACE} groups at most");
            return Slot { uid, generation, progress: Progress::Invalid(problem), task: None };
        }
        let task = BACKGROUND.spawn(self.clone().keep_trying(stored.into())).abort_handle();
        Slot { uid, generation, progress: Progress::Loading, task: Some(task) }
    }

    async fn keep_trying(self, stored: Arc<StoredGroup>) -> Option<()> {
        let (mut pause, (outside, policy)) = (FIRST_RETRY, self.outside.clone()?);
        let _ = loop {
            let (source, policy) = (stored.clone(), policy.clone());
            let checked = run_apart(move || Group::from_resource(&source.0, source.namespace(), &policy)).await.ok()?;
            let group = match checked {
                Ok(group) => group,
                Err(error) => break self.record(&stored, Some(None), |_| Progress::Invalid(error.to_string())),
            };
            let (group, is_worth_retrying) = self.load(group, outside.clone()).await?;
            let mut missing = self.missing_grant(&group).await;
            let served = self.record(&stored, Some(Some(group)), |served| progress(served, missing.as_ref()))?;
            while missing.is_some() && served.group.load_error().is_none() {
                tokio::time::sleep(GRANT_RETRY).await;
                let still = self.missing_grant(&served.group).await;
                if std::mem::replace(&mut missing, still) != missing {
                    self.record(&stored, None, |served| progress(served, missing.as_ref()));
                }
            }
            let error = served.group.load_error()?;
            tracing::warn!(group = stored.key(), %error, "cannot load a policy group");
            is_worth_retrying.then_some(())?;
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LAST_RETRY);
        };
        None
    }

    /// Compiling cannot be interrupted, so the turn lasts until it ends, even if an edit has replaced the group.
    async fn load(&self, mut group: Group, outside: Arc<Outside>) -> Option<(Group, bool)> {
        let (modules, is_download) = (self.modules.clone(), group.tenant().is_some() && group.load_error().is_some());
        let turn = if is_download { TENANT_LOADS.acquire().await.ok() } else { None };
        let loading = BACKGROUND.spawn(async move {
            let is_worth_retrying = modules.load(&mut group, &outside).await;
            drop(turn);
            (group, is_worth_retrying)
        });
        loading.await.ok()
    }

    /// Publishes `loaded`, if given, and tells the registrar. Does nothing for a task that has been replaced.
    fn record(
        &self,
        stored: &StoredGroup,
        loaded: Option<Option<Group>>,
        progress: impl FnOnce(Option<Arc<Served>>) -> Progress,
    ) -> Option<Arc<Served>> {
        let (key, mut slots, served_groups) = (stored.key(), self.groups.slots(), &self.state.groups);
        let slot =
            slots.get_mut(&key).filter(|slot| slot.task.as_ref().is_some_and(|it| it.id() == tokio::task::id()))?;
        let served = match loaded {
            Some(group) => served_groups.publish(&key, stored.generation(), group, &self.state.metrics),
            None => served_groups.latest(&key),
        };
        slot.progress = progress(served.clone());
        if matches!(slot.progress, Progress::Loaded(_)) {
            served_groups.promote(&key);
        }
        self.groups.note_progress(&slots);
        self.groups.needs_registering.notify_one();
        served
    }

    async fn missing_grant(&self, group: &Group) -> Option<ConfigError> {
        for member in &group.members {
            for grant in member.grants.iter() {
                if let Err(problem) = self.check_grant(grant).await {
                    return Some(ConfigError::new(format!("policies.{}.contextAwareResources", member.name), problem));
                }
            }
        }
        None
    }

    async fn check_grant(&self, grant: &KindRef) -> Result<(), String> {
        let served = self.cluster.served_kind(&grant.api_version, &grant.kind).await.map_err(|it| it.to_string())?;
        let collection = served.ok_or_else(|| format!("the cluster serves no {grant}"))?.resource.at("", "");
        if self.cluster.may("list", &collection).await.map_err(|error| error.to_string())? {
            return Ok(());
        }
        Err(format!(
            "the webhook may not list {grant}. Grant list on {collection} in a ClusterRole with the label \
             kubectl-safeguards.dev/aggregate-to-context=true"
        ))
    }
}

fn progress(served: Option<Arc<Served>>, missing_grant: Option<&ConfigError>) -> Progress {
    let Some(served) = served else { return Progress::Loading };
    match (served.group.load_error(), missing_grant) {
        (Some(error), _) => Progress::Held { reason: "ModuleNotLoaded", message: error.to_string() },
        (None, Some(error)) => Progress::Held { reason: "MissingGrant", message: error.to_string() },
        (None, None) => Progress::Loaded(served),
    }
}

impl Groups {
    fn note_progress(&self, slots: &HashMap<String, Slot>) {
        self.is_settled.send_replace(!slots.values().any(|slot| matches!(slot.progress, Progress::Loading)));
    }
}
