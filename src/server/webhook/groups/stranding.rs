//! Warns whoever applies a policy group about the workloads whose Pods it would refuse.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use model::text::counted;
use parking_lot::Mutex;
use scan::group_preview::GroupChange;

use super::worker_pool::WorkerPool;
use crate::webhook::State;

/// Half of the `timeoutSeconds` that is registered for checking groups.
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_NAMED: usize = 3;

/// One at a time, because each preview reads the cluster's workloads.
static POOL: LazyLock<Arc<WorkerPool>> = LazyLock::new(|| WorkerPool::new(1, false));
/// Tenants have their own, so that a slow module of theirs cannot take the warning away from an administrator.
static POOL_FOR_TENANTS: LazyLock<Arc<WorkerPool>> = LazyLock::new(|| WorkerPool::new(1, true));

pub async fn warning(state: &Arc<State>, change: GroupChange) -> Option<String> {
    if !change.can_strand() {
        return None;
    }
    let scope = change.new.tenant().map_or("-A".into(), |namespace| format!("-n {namespace}"));
    let command = format!("`kubectl safeguards dry-run --live {scope} --policies FILE`");
    let stranded = Arc::new(Mutex::new(BTreeSet::new()));
    let deadline = Instant::now() + MAX_TIME;
    // A module may still be running at the deadline. The warning then has what was found until then.
    let preview = preview(state.clone(), change, deadline, stranded.clone());
    let is_complete = tokio::time::timeout_at(deadline.into(), preview).await == Ok(true);

    let stranded = stranded.lock();
    if stranded.is_empty() {
        return (!is_complete)
            .then(|| format!("not every workload could be checked against this group. Check them with {command}"));
    }
    let mut names: Vec<&str> = stranded.iter().take(MAX_NAMED).map(String::as_str).collect();
    if stranded.len() > MAX_NAMED {
        names.push("...");
    }
    let count = counted(stranded.len(), "workload");
    let at_least = if is_complete { "" } else { "at least " };
    Some(format!(
        "this group refuses the next Pods of {at_least}{count}: {}. List them with {command}",
        names.join(", ")
    ))
}

/// Returns whether every workload was judged.
async fn preview(
    state: Arc<State>,
    change: GroupChange,
    deadline: Instant,
    stranded: Arc<Mutex<BTreeSet<String>>>,
) -> bool {
    let pool = if change.new.tenant().is_some() { &POOL_FOR_TENANTS } else { &POOL };
    let Some(worker) = pool.acquire(0, deadline).await else { return false };
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        let config = state.config.load_full()?;
        let on_stranded = |workload: String| _ = stranded.lock().insert(workload);
        runtime
            .block_on(change.preview(state.cluster.get()?, &config, state.modules.get()?, deadline, on_stranded))
            .ok()
    };
    matches!(worker.run(work).await, Ok(Some(true)))
}
