//! Judges the objects in files.

use bumpalo::Bump;
use rayon::prelude::*;

use super::StoredObjects;
use super::applied::applied;
use crate::config::{Policy, Sender};
use crate::engine::{self, Context, Evaluation, Request};
use crate::fix::{self, Rewrite};
use crate::model::facts::Facts;
use crate::model::json::node_from_value;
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
    pub wants_manifests: bool,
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
    pub fn run<'s>(&self, parsed: Parsed<'s, '_>, mut facts: Facts) -> (Report<'s>, Vec<Rewrite<'s>>) {
        let Parsed { documents, errors, notes, skipped } = parsed;
        self.learn(&documents, &mut facts);
        let context = Context { policy: self.policy, facts: &facts, now: jiff::Timestamp::now() };
        let judge_batch = |documents: &[Document<'s, '_>]| {
            let (mut judged, mut arena) = (Judged::default(), Bump::new());
            for document in documents {
                self.judge_document(document, context, &arena, &mut judged);
                arena.reset();
            }
            judged
        };
        let batches: Vec<Judged> = documents.par_chunks(64).map(judge_batch).collect();
        let results = Vec::with_capacity(batches.iter().map(|batch| batch.results.len()).sum());
        let (mut report, mut rewrites) = (Report { results, errors, notes, skipped }, Vec::new());
        for batch in batches {
            report.results.extend(batch.results);
            report.errors.extend(batch.errors);
            rewrites.extend(batch.rewrites);
        }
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
        for manifest in &document.manifests {
            let (object, namespace, evaluation) = match self.evaluate(manifest, context, arena) {
                Ok(evaluated) => evaluated,
                Err(error) => {
                    let offset = if error.offset == 0 { manifest.node.offset } else { error.offset };
                    judged.errors.push(Remark::at(source, offset as usize, error.to_string()));
                    continue;
                }
            };
            if self.wants_rewrites {
                // A file is fixed as if its object were new, whatever the cluster holds.
                let request = Request { object: &object, old: None, namespace, sender: Sender::Person };
                let edits = engine::mutate(request, context, arena).edits;
                changes.extend((!edits.is_empty()).then_some(fix::Change {
                    manifest,
                    edits,
                    result: judged.results.len(),
                }));
            }
            let text = self.wants_manifests.then(|| yaml::to_string(&evaluation.mutated)).transpose();
            let origin = Origin { source, offset: manifest.node.offset as usize, may_be_quoted };
            let mut result = ObjectResult::new(&object, namespace, evaluation, Some(origin));
            match text {
                Ok(text) => result.manifest = text,
                Err(error) => {
                    judged.errors.push(Remark::at(source, origin.offset, format!("cannot print it: {error}")))
                }
            }
            judged.results.push(result);
        }
        if !changes.is_empty() {
            judged.rewrites.push(fix::rewrite(document, changes, arena, &mut judged.results));
        }
    }

    fn evaluate<'a>(
        &'a self,
        manifest: &Manifest<'a>,
        context: Context<'a>,
        arena: &'a Bump,
    ) -> Shaped<(Object<'a>, &'a str, Evaluation<'a>)> {
        let kinds = &self.policy.custom_kinds;
        let object = Object::read(manifest.node, kinds)?;
        let namespace = object.namespace_or(self.default_namespace);
        let request = Request { object: &object, old: None, namespace, sender: Sender::Person };
        let evaluation = match self.stored.get(&object, namespace) {
            None => engine::evaluate(request, context, arena)?,
            Some(stored) => {
                let sent = arena.alloc_str(&applied(&manifest.node.to_json(), stored).to_string());
                let sent = crate::model::json::JsonReader::for_file(arena, "").read(sent).unwrap_or(manifest.node);
                let (sent, old) =
                    (Object::read(sent, kinds)?, Object::read(node_from_value(arena, stored), kinds).ok());
                engine::evaluate(Request { object: &sent, old: old.as_ref(), ..request }, context, arena)?
            }
        };
        Ok((object, namespace, evaluation))
    }
}
