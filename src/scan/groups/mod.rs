//! Policy groups, where no API server sends them requests: over files, and over stored objects.

mod gather;
mod policy;
mod time_budget;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission::Policy;
use admission::cluster_state::ClusterState;
use cluster::DiscoveredType;
use kubewarden::Host;
use kubewarden_host::{Modules, NetworkHost};
use model::api_type::ApiType;
use model::object::Object;
use parking_lot::Mutex;
use report::{Gap, Report};
use source::{Diagnostic, Source};

pub(crate) use self::gather::may_run_in_webhook;
pub use self::gather::{GroupFiles, GroupOptions};
use self::policy::LazyGroup;

pub struct PolicyGroups {
    /// By key and then by source, so that a group in a file takes the place of the stored one.
    groups: BTreeMap<(String, Precedence), LazyGroup>,
    shared: Arc<Shared>,
    /// By API group and kind, from CRDs among the files and from the cluster.
    types: BTreeMap<(String, String), DiscoveredType>,
    /// The files' groups that are invalid, by file and offset.
    invalid: BTreeSet<(String, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// From `--policies`. A checked file cannot replace it, or a pull request could switch off its own check.
    Always,
    Replaceable,
}

/// What all groups of a scan have in common.
struct Shared {
    modules: Arc<Modules>,
    network_host: Arc<NetworkHost>,
    /// The same as `network_host`, in the form that members take.
    host: Arc<dyn Host>,
    errors: Mutex<BTreeSet<Diagnostic>>,
    notes: Mutex<BTreeSet<Diagnostic>>,
    gaps: Mutex<Vec<Gap>>,
}

impl Shared {
    fn error(&self, message: String) {
        self.errors.lock().insert(Diagnostic::general(message));
    }

    fn note(&self, message: String) {
        self.notes.lock().insert(Diagnostic::general(message));
    }
}

impl PolicyGroups {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = &dyn Policy> {
        self.groups.values().map(|group| group as &dyn Policy)
    }

    /// Whether a verdict can depend on the objects before it.
    pub(crate) fn depends_on_order(&self) -> bool {
        self.groups.values().any(|group| !group.grants.is_empty())
    }

    /// Whether any member may read objects of this one's kind.
    pub(crate) fn may_read(&self, object: &Object) -> bool {
        self.groups.values().flat_map(|group| &group.grants).any(|grant| grant.is(object.api_version, object.kind_name))
    }

    /// Lets the members that judge later objects see this one.
    pub(crate) fn store(&self, object: &Object, namespace: &str) {
        if let Some(files) = &self.shared.network_host.files {
            files.store(admission::object_json(object, namespace));
        }
    }

    /// Such a group has an error, and no verdict.
    pub(crate) fn is_invalid(&self, source: &Source, offset: u32) -> bool {
        !self.invalid.is_empty() && self.invalid.contains(&(source.name.clone(), offset))
    }

    /// The types that the groups name, as far as they are known.
    pub(crate) fn types(&self) -> impl Iterator<Item = &DiscoveredType> {
        self.types.values()
    }

    pub(crate) fn add_api_types(&self, state: &mut ClusterState) {
        for ((group, kind), served) in &self.types {
            let api_type =
                ApiType { resource: served.resource.plural.to_string(), is_namespaced: served.is_namespaced };
            state.add_api_type(group, kind, api_type);
        }
    }

    pub(crate) fn add_notes(&self, notes: Vec<String>) {
        for note in notes {
            self.shared.note(note);
        }
    }

    pub(crate) fn errors(&self) -> BTreeSet<Diagnostic> {
        self.shared.errors.lock().clone()
    }

    pub(crate) fn add_diagnostics(&self, report: &mut Report) {
        report.errors.extend(self.errors());
        report.gaps.extend(self.shared.gaps.lock().iter().cloned());
        report.notes.extend(self.shared.notes.lock().iter().cloned());
    }
}
