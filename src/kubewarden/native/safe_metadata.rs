//! Kubewarden's `safe-labels` and `safe-annotations`, which deny keys, require keys, and constrain values.

use std::collections::{BTreeMap, BTreeSet};

use admission::config::Fields;
use model::path::FieldPath;
use serde::Deserialize;

use super::{BuildResult, NativeModule, invalid_setting};
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome, Pattern};

/// The limit for all of one member's regular expressions together.
const MAX_COMPILED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum MetadataField {
    Labels,
    Annotations,
}

impl MetadataField {
    fn name(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }
}

/// The settings of both modules. Each ignores the other's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataSettings {
    denied_labels: BTreeSet<String>,
    mandatory_labels: BTreeSet<String>,
    constrained_labels: BTreeMap<String, String>,
    denied_annotations: BTreeSet<String>,
    mandatory_annotations: BTreeSet<String>,
    constrained_annotations: BTreeMap<String, String>,
}

struct SafeMetadata {
    field: MetadataField,
    denied: BTreeSet<String>,
    mandatory: BTreeSet<String>,
    constrained: BTreeMap<String, Pattern>,
}

pub(super) fn build(field: MetadataField, settings: &Fields) -> BuildResult {
    let field_name = field.name();
    let mut own_settings = settings.clone();
    own_settings.retain(|key, _| key.ends_with(field_name));
    let settings: MetadataSettings = super::read_settings(&own_settings)?;
    let (denied, mandatory, patterns) = match field {
        MetadataField::Labels => (settings.denied_labels, settings.mandatory_labels, settings.constrained_labels),
        MetadataField::Annotations => {
            (settings.denied_annotations, settings.mandatory_annotations, settings.constrained_annotations)
        }
    };
    if let Some(key) = denied.iter().find(|key| mandatory.contains(*key) || patterns.contains_key(*key)) {
        return invalid_setting(&format!("denied_{field_name}"), format!("{key:?} is also mandatory or constrained"));
    }
    let mut constrained = BTreeMap::new();
    for (key, pattern) in &patterns {
        let compiled = Pattern::new(pattern, MAX_COMPILED_BYTES / patterns.len()).or_else(|error| {
            invalid_setting(&format!("constrained_{field_name}.{key}"), format!("is not a regular expression: {error}"))
        })?;
        constrained.insert(key.clone(), compiled);
    }
    Ok(Box::new(SafeMetadata { field, denied, mandatory, constrained }))
}

impl NativeModule for SafeMetadata {
    fn may_block(&self, input: &MemberInput) -> bool {
        /// About a millisecond at worst.
        const MAX_QUICK_STEPS: usize = 100_000;
        let present = input.request.object.node.get("metadata").get(self.field.name());
        let steps = self.constrained.iter().map(|(key, pattern)| pattern.steps(present.str(key)));
        steps.fold(0, usize::saturating_add) > MAX_QUICK_STEPS
    }

    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let field = self.field.name();
        let present = input.request.object.node.get("metadata").get(field);
        let mut denied = Vec::new();
        let mut violating = Vec::new();
        for entry in present.entries() {
            if self.denied.contains(entry.key) {
                denied.push(entry.key);
            }
            if let Some(pattern) = self.constrained.get(entry.key)
                && !pattern.is_match(entry.node.as_str().unwrap_or_default(), limits)?
            {
                violating.push(entry.key);
            }
        }
        // The API server sends keys in order. Sorting gives a file the same message.
        denied.sort_unstable();
        violating.sort_unstable();
        let missing: Vec<&str> =
            self.mandatory.iter().map(String::as_str).filter(|key| present.entry(key).is_none()).collect();

        let mut sentences = Vec::new();
        if !denied.is_empty() {
            let verdict = match self.field {
                MetadataField::Labels => " are denied: ",
                MetadataField::Annotations => " are not allowed: ",
            };
            sentences.push(["The following ", field, verdict, &denied.join(",")].concat());
        }
        if !violating.is_empty() {
            sentences
                .push(["The following ", field, " are violating user constraints: ", &violating.join(",")].concat());
        }
        if !missing.is_empty() {
            sentences.push(["The following mandatory ", field, " are missing: ", &missing.join(",")].concat());
        }
        if sentences.is_empty() {
            return Ok(MemberOutcome::Accepted);
        }
        Ok(MemberOutcome::rejected(sentences.join(". "), &FieldPath::of(&["metadata", field])))
    }
}
