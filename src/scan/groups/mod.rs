//! Policy groups, where no API server sends them requests: over files, and over stored objects.

mod defaults;
mod gathering;
mod judging;
mod patience;
mod reporting;
mod requests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

pub use gathering::Setting;
pub use judging::GroupFinding;
use parking_lot::{Mutex, RwLock};
pub use reporting::reported;
use serde_json::Value;

use crate::cluster::Served;
use crate::groups::{Group, Host, Matcher};
use crate::host::{Modules, Outside};
use crate::model::facts::Facts;
use crate::model::kind::group_of;
use crate::report::{Gap, Report};
use crate::source::{Remark, Source};

pub struct Groups {
    /// By key, so that a group in a file takes the place of the stored one.
    entries: BTreeMap<String, Entry>,
    modules: Arc<Modules>,
    outside: Arc<Outside>,
    host: Arc<dyn Host>,
    /// With only the Services that would be stored by now.
    facts: RwLock<Facts>,
    /// By API group and kind, from CRDs among the files and from the cluster.
    types: BTreeMap<(String, String), Served>,
    namespace_labels: HashMap<String, BTreeMap<String, String>>,
    /// The `userInfo` of requests.
    user: Value,
    /// The files' groups that are invalid, by file and offset.
    invalid: BTreeSet<(String, u32)>,
    errors: Mutex<BTreeSet<Remark>>,
    notes: Mutex<BTreeSet<Remark>>,
    gaps: Mutex<Vec<Gap>>,
}

struct Entry {
    matcher: Matcher,
    /// Its modules are loaded when an object first matches it, so a group that does not apply costs nothing.
    waiting: Mutex<Option<Group>>,
    loaded: OnceLock<Option<Group>>,
    rule: Arc<str>,
    patience: patience::Patience,
    /// The kinds that its members may read.
    grants: Vec<crate::groups::KindRef>,
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a verdict can depend on the objects before it.
    pub fn depends_on_order(&self) -> bool {
        self.entries.values().any(|entry| !entry.grants.is_empty())
    }

    /// Such a group has an error, and no verdict.
    pub fn is_invalid(&self, source: &Source, offset: u32) -> bool {
        !self.invalid.is_empty() && self.invalid.contains(&(source.name.clone(), offset))
    }

    /// The types that the groups name, as far as they are known.
    pub fn types(&self) -> impl Iterator<Item = &Served> {
        self.types.values()
    }

    fn type_of(&self, api_version: &str, kind: &str) -> Served {
        let known = self.types.get(&(group_of(api_version).into(), kind.into()));
        known.cloned().unwrap_or_else(|| Served::guess(api_version, kind))
    }

    /// Where an object lands; "" if it has no namespace.
    pub fn namespace_of<'a>(&self, object: &crate::model::object::Object<'a>, default: &'a str) -> &'a str {
        match object.metadata.namespace {
            _ if !self.type_of(object.api_version, object.kind_name).is_namespaced => "",
            "" => default,
            given => given,
        }
    }

    pub fn set_facts(&self, facts: Facts) {
        *self.facts.write() = facts;
    }

    fn error(&self, remark: Remark) {
        self.errors.lock().insert(remark);
    }

    fn note(&self, message: String) {
        self.notes.lock().insert(Remark::general(message));
    }

    pub fn add_remarks(&self, report: &mut Report) {
        report.errors.extend(self.errors.lock().iter().cloned());
        report.gaps.extend(self.gaps.lock().iter().cloned());
        report.notes.extend(self.notes.lock().iter().cloned());
    }
}
