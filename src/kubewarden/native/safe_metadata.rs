//! `safe-labels` and `safe-annotations`

use std::collections::{BTreeMap, BTreeSet};

use admission::config::Fields;
use model::node::Entry;
use model::path::FieldPath;
use serde::Deserialize;

use super::{Made, Native, invalid};
use crate::{Caller, MemberInput, MemberOutcome, Pattern};

/// For all of one member's expressions together.
const MAX_COMPILED_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    denied_labels: BTreeSet<String>,
    mandatory_labels: BTreeSet<String>,
    constrained_labels: BTreeMap<String, String>,
    denied_annotations: BTreeSet<String>,
    mandatory_annotations: BTreeSet<String>,
    constrained_annotations: BTreeMap<String, String>,
}

struct SafeMetadata {
    /// `labels` or `annotations`.
    field: &'static str,
    denied: BTreeSet<String>,
    mandatory: BTreeSet<String>,
    constrained: BTreeMap<String, Pattern>,
}

pub fn new(field: &'static str, settings: &Fields) -> Made {
    let own: Fields = settings.clone().into_iter().filter(|(key, _)| key.ends_with(field)).collect();
    let (denied, mandatory, patterns) = match super::read::<Settings>(&own)? {
        it if field == "labels" => (it.denied_labels, it.mandatory_labels, it.constrained_labels),
        it => (it.denied_annotations, it.mandatory_annotations, it.constrained_annotations),
    };
    if let Some(key) = denied.iter().find(|key| mandatory.contains(*key) || patterns.contains_key(*key)) {
        return invalid(&format!("denied_{field}"), format!("{key:?} is also mandatory or constrained"));
    }
    let mut constrained = BTreeMap::new();
    for (key, pattern) in &patterns {
        match Pattern::new(pattern, MAX_COMPILED_BYTES / patterns.len(), false) {
            Ok(regex) => _ = constrained.insert(key.clone(), regex),
            Err(error) => {
                return invalid(&format!("constrained_{field}.{key}"), format!("is not a regular expression: {error}"));
            }
        }
    }
    Ok(Box::new(SafeMetadata { field, denied, mandatory, constrained }))
}

impl SafeMetadata {
    fn breaks_constraint(&self, entry: &Entry, caller: &Caller) -> Result<bool, String> {
        let Some(pattern) = self.constrained.get(entry.key) else { return Ok(false) };
        Ok(!pattern.is_match(entry.node.as_str().unwrap_or_default(), caller)?)
    }
}

impl Native for SafeMetadata {
    fn judge(&self, input: &MemberInput, caller: &Caller) -> Result<MemberOutcome, String> {
        let present = input.request.object.node.get("metadata").get(self.field);
        let keys = |is_at_fault: &dyn Fn(&Entry) -> Result<bool, String>| {
            let mut keys: Vec<&str> = Vec::new();
            for entry in present.entries() {
                keys.extend(is_at_fault(entry)?.then_some(entry.key));
            }
            // The API server sorts them, and a file need not.
            keys.sort_unstable();
            Ok::<_, String>(keys)
        };
        let missing = self.mandatory.iter().map(String::as_str).filter(|key| present.entry(key).is_none());
        let denied = if self.field == "labels" { " are denied: " } else { " are not allowed: " };
        let faults = [
            ("", denied, keys(&|entry| Ok(self.denied.contains(entry.key)))?),
            ("", " are violating user constraints: ", keys(&|entry| self.breaks_constraint(entry, caller))?),
            ("mandatory ", " are missing: ", missing.collect()),
        ];
        let sentences: Vec<String> = faults
            .iter()
            .filter(|(.., keys)| !keys.is_empty())
            .map(|(adjective, verb, keys)| ["The following ", adjective, self.field, verb, &keys.join(",")].concat())
            .collect();
        Ok(match sentences.is_empty() {
            true => MemberOutcome::Accepted,
            false => MemberOutcome::rejected(sentences.join(". "), &FieldPath::of(&["metadata", self.field])),
        })
    }
}
