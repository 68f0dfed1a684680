//! The strictest Pod Security level that everything in each namespace meets today.

use std::collections::{BTreeMap, BTreeSet};

use admission::Context;
use admission::config::PssLevel;
use admission::config::pod_security::Standard;
use model::kind::Kind;
use model::object::Object;
use serde::Serialize;
use source::{Diagnostic, Inputs, parse_all};

#[derive(Debug, Default)]
pub struct Suggestions(pub BTreeMap<String, Suggestion>);

#[derive(Debug)]
pub struct Suggestion {
    pub level: PssLevel,
    /// What keeps the namespace from the next level.
    pub blockers: BTreeSet<Blocker>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Blocker {
    pub object: String,
    pub reasons: String,
}

impl Suggestions {
    /// Also returns what could not be read.
    pub fn for_files(inputs: &Inputs, default_namespace: &str, context: &Context) -> (Self, Vec<Diagnostic>) {
        let mut suggestions = Self::default();
        let mut arenas = Vec::new();
        let parsed = parse_all(&inputs.sources, &mut arenas, &|_| {});
        let mut errors = [inputs.errors.clone(), parsed.errors].concat();
        for (document, manifest) in
            parsed.documents.iter().flat_map(|document| document.manifests.iter().map(move |it| (document, it)))
        {
            match Object::read(manifest.node, &context.config.custom_kinds) {
                Ok(object) => suggestions.add(
                    &object,
                    object.namespace_or(default_namespace),
                    format!("{} {}", object.kind_name, object.name()),
                    context,
                ),
                Err(error) => errors.push(Diagnostic::at(document.source, error.offset as usize, error.to_string())),
            }
        }
        (suggestions, errors)
    }

    /// `reported_as` names the object, or the workload of a Pod.
    pub fn add(&mut self, object: &Object, namespace: &str, reported_as: String, context: &Context) {
        let namespace = if object.kind == Kind::Namespace { object.metadata.name } else { namespace };
        if namespace.is_empty() {
            return;
        }
        let suggestion = self
            .0
            .entry(namespace.into())
            .or_insert(Suggestion { level: PssLevel::Restricted, blockers: BTreeSet::new() });
        let Some(pod) = object.pod() else { return };
        for (met, next) in [(PssLevel::Privileged, PssLevel::Baseline), (PssLevel::Baseline, PssLevel::Restricted)] {
            let standard = Standard { level: next, version: context.config.spec.pod_security_standards_version };
            let Some(violation) = pod_security::plugin::violation(pod, standard, true, context) else { continue };
            if met < suggestion.level {
                *suggestion = Suggestion { level: met, blockers: BTreeSet::new() };
            }
            if met == suggestion.level {
                suggestion.blockers.insert(Blocker { object: reported_as, reasons: violation.reasons() });
            }
            return;
        }
    }
}
