//! Judges the objects in files.

use bumpalo::Bump;
use rayon::prelude::*;

use super::applied::applied;
use super::groups::{GroupFinding, Groups};
use super::{Extras, StoredObjects, groups};
use crate::config::{Policy, Sender};
use crate::engine::{self, Context, Evaluation, Request, Verdict};
use crate::fix::{self, Rewrite};
use crate::model::facts::Facts;
use crate::model::finding::Action;
use crate::model::json::{copy_of_value, node_from_value};
use crate::model::kind::{self, Kind};
use crate::model::object::Object;
use crate::model::view::Shaped;
use crate::report::{ObjectResult, Origin, Report};
use crate::source::{Document, Manifest, Parsed, Remark, yaml};

pub struct FileScan<'c> {
    pub policy: &'c Policy,
    pub default_namespace: &'c str,
    /// Empty unless the files are judged against a cluster.
    pub stored: &'c StoredObjects,
    pub groups: &'c Groups,
    pub extras: Extras,
    pub wants_rewrites: bool,
}

#[derive(Default)]
struct Judged<'s> {
    results: Vec<ObjectResult<'s>>,
    errors: Vec<Remark>,
    rewrites: Vec<Rewrite<'s>>,
}

impl FileScan<'_> {
    /// `facts` are the cluster's, if any. The files' own Services and LimitRanges take the place of their namesakes.
    pub fn run<'s>(&self, parsed: Parsed<'s, '_>, facts: &mut Facts) -> (Report<'s>, Vec<Rewrite<'s>>) {
        let Parsed { documents, errors, notes, skipped } = parsed;
        if !self.groups.is_empty() {
            self.groups.set_facts(facts.clone());
        }
        self.learn(&documents, facts);
        let context = Context { policy: self.policy, facts, now: jiff::Timestamp::now() };
        let judge_batch = |documents: &[Document<'s, '_>]| {
            let (mut judged, mut arena) = (Judged::default(), Bump::new());
            for document in documents {
                self.judge_document(document, context, &arena, &mut judged);
                arena.reset();
            }
            judged
        };
        let batch_size = if self.groups.depends_on_order() {
            usize::MAX
        } else if self.groups.is_empty() {
            64
        } else {
            4
        };
        let batches: Vec<Judged> = documents.par_chunks(batch_size).map(judge_batch).collect();
        let results = Vec::with_capacity(batches.iter().map(|batch| batch.results.len()).sum());
        let (mut report, mut rewrites) = (Report { results, errors, notes, skipped, ..Report::default() }, Vec::new());
        for batch in batches {
            report.results.extend(batch.results);
            report.errors.extend(batch.errors);
            rewrites.extend(batch.rewrites);
        }
        self.groups.add_remarks(&mut report);
        report.errors.sort();
        (report, rewrites)
    }

    fn learn(&self, documents: &[Document], facts: &mut Facts) {
        let gives_facts = |manifest: &&Manifest| {
            let kind: Kind =
                kind::classify(kind::group_of(manifest.node.str("apiVersion")), manifest.node.str("kind"), &[]).0;
            Facts::KINDS.contains(&kind)
        };
        let manifests = documents.par_iter().flat_map_iter(|document| &document.manifests).filter(gives_facts);
        let objects: Vec<Object> = manifests.filter_map(|manifest| Object::read(manifest.node, &[]).ok()).collect();
        if !facts.is_empty() {
            // `kubectl apply` keeps a stored Namespace's other labels, so those stay known.
            for object in objects.iter().filter(|object| object.kind != Kind::Namespace) {
                facts.forget(object.kind, object.namespace_or(self.default_namespace), object.name());
            }
        }
        objects.iter().for_each(|object| facts.learn(object.namespace_or(self.default_namespace), object));
    }

    fn judge_document<'s: 'a, 'a>(
        &'a self,
        document: &Document<'s, 'a>,
        context: Context<'a>,
        arena: &'a Bump,
        judged: &mut Judged<'s>,
    ) {
        let (source, may_be_quoted) = (document.source, document.may_be_quoted());
        let mut changes: Vec<fix::Change> = Vec::new();
        for manifest in document.manifests.iter().filter(|it| !self.groups.is_invalid(source, it.node.offset)) {
            let (object, namespace, mut evaluation, by_groups) = match self.evaluate(manifest, context, arena) {
                Ok(evaluated) => evaluated,
                Err(error) => {
                    let offset = if error.offset == 0 { manifest.node.offset } else { error.offset };
                    judged.errors.push(Remark::at(source, offset as usize, error.to_string()));
                    continue;
                }
            };
            if self.wants_rewrites || self.extras.diff {
                // A file is fixed as if its object were new, whatever the cluster holds.
                let as_new = Request { object: &object, old: None, namespace, sender: Sender::Person };
                let edits = match self.stored.get(&object, namespace) {
                    Some(_) => engine::mutate(as_new, context, arena).edits,
                    None => std::mem::take(&mut evaluation.edits),
                };
                changes.extend(fix::Change::new(manifest, edits, judged.results.len()));
            }
            let text = self.extras.manifest.then(|| yaml::to_string(&evaluation.mutated)).transpose();
            let origin = Origin { source, offset: manifest.node.offset as usize, may_be_quoted };
            let mut result = ObjectResult::new(&object, namespace, evaluation, Some(origin));
            by_groups.into_iter().for_each(|found| result.add(groups::reported(found, &object, Some(source))));
            match text {
                Ok(text) => result.manifest = text,
                Err(error) => {
                    judged.errors.push(Remark::at(source, origin.offset, format!("cannot print it: {error}")))
                }
            }
            judged.results.push(result);
        }
        if !changes.is_empty() {
            let rewrite = fix::rewrite(document, &changes, arena);
            if self.extras.diff {
                fix::add_diffs(document, &changes, &rewrite, arena, &mut judged.results);
            }
            judged.rewrites.extend(self.wants_rewrites.then_some(rewrite));
        }
    }

    fn evaluate<'a>(
        &'a self,
        manifest: &Manifest<'a>,
        context: Context<'a>,
        arena: &'a Bump,
    ) -> Shaped<(Object<'a>, &'a str, Evaluation<'a>, Option<Vec<GroupFinding>>)> {
        let (policy, kinds, sender) = (self.policy, &self.policy.custom_kinds, Sender::Person);
        let object = Object::read(manifest.node, kinds)?;
        let namespace = match self.groups.is_empty() || object.kind != Kind::Other {
            true => object.namespace_or(self.default_namespace),
            false => self.groups.namespace_of(&object, self.default_namespace),
        };
        let (sent, old) = match self.stored.get(&object, namespace) {
            Some(stored) => {
                let sent = copy_of_value(arena, applied(&manifest.node.to_json(), stored));
                (Some(Object::read(sent, kinds)?), Object::read(node_from_value(arena, stored), kinds).ok())
            }
            None => (None, None),
        };
        let request = Request { object: sent.as_ref().unwrap_or(&object), old: old.as_ref(), namespace, sender };
        let (evaluation, mut by_groups) = (engine::evaluate(request, context, arena)?, None);
        if !self.groups.is_empty() {
            let mutated = &Object::read(evaluation.mutated, kinds)?;
            by_groups = self.groups.judge(Request { object: mutated, ..request }, policy, arena);
            if evaluation.verdict != Verdict::Denied && !by_groups.iter().flatten().any(|it| it.action == Action::Deny)
            {
                self.groups.admit(mutated, namespace);
            }
        }
        Ok((object, namespace, evaluation, by_groups))
    }
}
