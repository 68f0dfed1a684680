//! The groups that this replica can answer for.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use kubewarden::{Group, Host};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use super::worker_pool::WorkerPool;
use crate::webhook::metrics::{Counters, GroupOutcome, Metrics};

/// The longest that the API server waits for any webhook.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub struct Served {
    pub group: Group,
    pub generation: i64,
    pub(super) worker_pool: Arc<WorkerPool>,
    pub(super) counters: Counters<GroupOutcome>,
}

#[derive(Default)]
struct Versions {
    uid: String,
    /// The newest generation that has been loaded, whole or not, or found invalid.
    settled: i64,
    latest: Option<Arc<Served>>,
    /// It goes on answering while an edit cannot be loaded, because the registration still names it.
    last_whole: Option<Arc<Served>>,
}

#[derive(Default)]
pub struct ServedGroups {
    by_key: RwLock<HashMap<String, Versions>>,
    tenant_pools: Mutex<HashMap<String, Weak<WorkerPool>>>,
    /// When the latest listing began. Every change here is announced through it.
    listed: watch::Sender<Option<Instant>>,
    /// Asks the controller to list the groups again.
    pub relist: Notify,
    pub host: ArcSwapOption<Arc<dyn Host>>,
}

impl ServedGroups {
    /// Takes the keys and UIDs of all groups, from a listing that began at `started`.
    pub fn keep_only(&self, uids: &HashMap<String, String>, started: Instant, metrics: &Metrics) {
        let mut by_key = self.by_key.write();
        for (key, _) in by_key.extract_if(|key, known| uids.get(key) != Some(&known.uid)) {
            metrics.forget_group(&key);
        }
        for (key, uid) in uids {
            by_key.entry(key.clone()).or_insert_with(|| Versions { uid: uid.clone(), ..Versions::default() });
        }
        self.listed.send_replace(Some(started));
    }

    /// `group` is `None` for a generation that is invalid. Returns what now answers for that generation.
    pub fn publish(&self, key: &str, generation: i64, group: Option<Group>, metrics: &Metrics) -> Option<Arc<Served>> {
        let served = group.map(|group| {
            Arc::new(Served {
                worker_pool: self.worker_pool(&group),
                counters: metrics.for_group(key),
                group,
                generation,
            })
        });
        let mut by_key = self.by_key.write();
        let versions = by_key.entry(key.into()).or_default();
        let has_failed = served.as_ref().is_some_and(|served| served.group.load_error().is_some());
        versions.last_whole.take_if(|_| served.is_none());
        versions.latest = versions.last_whole.clone().filter(|it| has_failed && it.generation == generation).or(served);
        versions.settled = generation;
        self.listed.send_modify(|_| {});
        versions.latest.clone()
    }

    /// The latest version has its modules and its grants, and takes the place of the one before.
    pub fn promote(&self, key: &str) {
        if let Some(versions) = self.by_key.write().get_mut(key) {
            versions.last_whole = versions.latest.clone();
        }
    }

    fn worker_pool(&self, group: &Group) -> Arc<WorkerPool> {
        let Some(namespace) = group.tenant() else {
            let has_module = group.members.iter().any(|member| member.location().is_some());
            return WorkerPool::new(if has_module { WorkerPool::NARROW } else { WorkerPool::WIDE }, false);
        };
        let mut pools = self.tenant_pools.lock();
        pools.retain(|_, worker_pool| worker_pool.strong_count() > 0);
        let worker_pool =
            pools.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| WorkerPool::new(WorkerPool::NARROW, true));
        pools.insert(namespace.into(), Arc::downgrade(&worker_pool));
        worker_pool
    }

    pub fn latest(&self, key: &str) -> Option<Arc<Served>> {
        self.by_key.read().get(key)?.latest.clone()
    }

    pub fn count_in(&self, namespace: &str) -> usize {
        let by_key = self.by_key.read();
        by_key.keys().filter(|key| key.split_once('/').is_some_and(|(its, _)| its == namespace)).count()
    }

    /// Waits for what the API server's registration already reflects. `None` for a group that has been deleted.
    pub async fn find(&self, key: &str, uid: &str, generation: i64) -> Result<Option<Arc<Served>>, &'static str> {
        let arrived = Instant::now();
        let mut changes = None;
        loop {
            let is_listed_since = changes.is_some() && *self.listed.borrow() >= Some(arrived);
            match self.by_key.read().get(key).filter(|it| it.uid == uid) {
                Some(known) if known.settled >= generation => {
                    let whole = known.last_whole.as_ref().filter(|whole| whole.generation >= generation);
                    return whole.or(known.latest.as_ref()).cloned().map(Some).ok_or("this policy group is invalid");
                }
                None if is_listed_since => return Ok(None),
                _ => {}
            }
            match &mut changes {
                None => {
                    changes = Some(self.listed.subscribe());
                    self.relist.notify_one();
                }
                Some(changes) => {
                    let changed = tokio::time::timeout_at((arrived + MAX_WAIT).into(), changes.changed()).await;
                    _ = changed.map_err(|_| "this policy group is still loading")?;
                }
            }
        }
    }
}
