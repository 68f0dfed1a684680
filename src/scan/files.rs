//! Predicts what the cluster would do with the objects in files.

use std::collections::HashSet;
use std::sync::OnceLock;

use admission::cluster_state::ClusterState;
use admission::config::Configuration;
use admission::{Chain, Context, Environment, Origin, Question, Request, SearchedType, Snapshot, StateRef, UserInfo};
use bumpalo::Bump;
use cluster::Cluster;
use jiff::Timestamp;
use model::json::{copy_of_value, node_from_value};
use model::kind::{self, Kind};
use model::node::Node;
use model::object::Object;
use model::view::ViewResult;
use model::yaml;
use parking_lot::RwLock;
use rayon::prelude::*;
use report::{ObjectResult, Report, SourceLocation};
use safeguards::Safeguards;
use source::fix::{self, Rewrite};
use source::{Diagnostic, Document, Manifest, Parsed};

use crate::applied::applied;
use crate::groups::PolicyGroups;
use crate::questions::LiveCluster;
use crate::{ResultOptions, StoredObjects, User, policies};

pub struct FileScan<'c> {
    pub config: &'c Configuration,
    pub default_namespace: &'c str,
    pub user: &'c User,
    pub cluster: Option<&'c Cluster>,
    /// Empty unless the files are judged against a cluster.
    pub stored: &'c StoredObjects,
    pub groups: &'c PolicyGroups,
    pub options: ResultOptions,
    pub wants_rewrites: bool,
}

/// The cluster, if there is one, with the files' objects in it.
struct Files<'f> {
    /// With all of them, so that the order of files does not matter to the rules.
    all: LiveCluster,
    /// With those that `kubectl apply` would have stored by now, for the members of groups.
    so_far: RwLock<ClusterState>,
    documents: &'f [Document<'f, 'f>],
    /// The API versions and kinds among them. Few questions are asked, so it is worked out on first use.
    kinds: OnceLock<HashSet<(&'f str, &'f str)>>,
    default_namespace: &'f str,
}

impl<'f> Files<'f> {
    fn objects(&self) -> impl Iterator<Item = Node<'f>> {
        self.documents.iter().flat_map(|document| &document.manifests).map(|manifest| manifest.node)
    }

    fn has_kind(&self, api_version: &str, kind: &str) -> bool {
        let kinds =
            self.kinds.get_or_init(|| self.objects().map(|it| (it.str("apiVersion"), it.str("kind"))).collect());
        kinds.contains(&(api_version, kind))
    }

    fn has_object_that_answers(&self, question: &Question) -> bool {
        self.objects().any(|object| {
            let namespace = object.get("metadata").get("namespace").as_str().unwrap_or(self.default_namespace);
            let is_searched =
                |it: &SearchedType| it.kind == object.str("kind") && it.api_version == object.str("apiVersion");
            namespace == question.namespace()
                && question.searched_types().iter().any(is_searched)
                && question.is_answered_by(object)
        })
    }
}

impl Environment for Files<'_> {
    fn now(&self) -> Timestamp {
        self.all.now()
    }

    fn cluster_state(&self) -> StateRef<'_> {
        self.all.cluster_state()
    }

    fn stored_so_far(&self) -> &dyn Environment {
        &self.so_far
    }

    fn ask(&self, question: &Question) -> Option<bool> {
        let in_files = match question {
            Question::IsServed { api_version, kind } => self.has_kind(api_version, kind),
            Question::SelectsWorkload { .. } => self.has_object_that_answers(question),
            // The others are about what has happened in a cluster.
            _ => return self.all.ask(question),
        };
        Some(in_files || self.all.ask(question) == Some(true))
    }
}

impl FileScan<'_> {
    /// `state` is the cluster's, or empty.
    pub fn run<'s>(&self, parsed: Parsed<'s, '_>, mut state: ClusterState) -> (Report<'s>, Vec<Rewrite<'s>>) {
        let Parsed { documents, errors, notes, skipped } = parsed;
        self.groups.add_api_types(&mut state);
        let so_far = if self.groups.depends_on_order() { state.clone() } else { ClusterState::default() };
        self.add_to_state(&documents, &mut state);
        let files = Files {
            all: LiveCluster::new(Snapshot::new(state), self.cluster),
            so_far: so_far.into(),
            documents: &documents,
            kinds: OnceLock::new(),
            default_namespace: self.default_namespace,
        };
        let policies = policies::of_cluster(self.groups);
        let user_arena = Bump::new();
        let checker = Checker { scan: self, chain: Chain(&policies), files: &files, user: self.user.info(&user_arena) };

        let batch_size = if self.groups.depends_on_order() {
            usize::MAX
        } else if self.groups.is_empty() {
            64
        } else {
            // A member may wait for a registry, so small batches keep every core busy.
            4
        };
        let batches: Vec<Batch> = documents.par_chunks(batch_size).map(|chunk| checker.check(chunk)).collect();

        let results = Vec::with_capacity(batches.iter().map(|batch| batch.results.len()).sum());
        let mut report = Report { results, errors, notes, skipped, ..Report::default() };
        let mut rewrites = Vec::new();
        for batch in batches {
            report.results.extend(batch.results);
            report.errors.extend(batch.errors);
            rewrites.extend(batch.rewrites);
        }
        self.groups.add_diagnostics(&mut report);
        report.errors.sort();
        (report, rewrites)
    }

    /// The files' Services and LimitRanges take the place of the stored ones with the same names.
    fn add_to_state(&self, documents: &[Document], state: &mut ClusterState) {
        let is_kept = |manifest: &&Manifest| {
            let group = kind::group_of(manifest.node.str("apiVersion"));
            ClusterState::KINDS.contains(&kind::classify(group, manifest.node.str("kind"), &[]).0)
        };
        let manifests = documents.par_iter().flat_map_iter(|document| &document.manifests).filter(is_kept);
        let objects: Vec<Object> = manifests.filter_map(|manifest| Object::read(manifest.node, &[]).ok()).collect();
        if !state.is_empty() {
            // A Namespace keeps its other labels, a quota its usage and a Node its size.
            for object in objects.iter().filter(|object| matches!(object.kind, Kind::Service | Kind::LimitRange)) {
                state.remove(object.kind, object.namespace_or(self.default_namespace), object.name());
            }
        }
        for object in &objects {
            state.add_manifest(object.namespace_or(self.default_namespace), object);
        }
    }
}

/// What one thread has made of its documents.
#[derive(Default)]
struct Batch<'s> {
    results: Vec<ObjectResult<'s>>,
    errors: Vec<Diagnostic>,
    rewrites: Vec<Rewrite<'s>>,
}

/// What all threads share.
struct Checker<'c> {
    scan: &'c FileScan<'c>,
    chain: Chain<'c>,
    files: &'c Files<'c>,
    user: UserInfo<'c>,
}

impl Checker<'_> {
    fn check<'s>(&self, documents: &[Document<'s, '_>]) -> Batch<'s> {
        let mut batch = Batch::default();
        let mut arena = Bump::new();
        let mut object_arena = Bump::new();
        for document in documents {
            let context = Context::new(self.scan.config, self.files, &arena);
            self.check_document(document, &context, &mut object_arena, &mut batch);
            arena.reset();
        }
        batch
    }

    /// `object_arena` is emptied for each object, because one document can be a List of thousands.
    fn check_document<'s: 'a, 'a>(
        &'a self,
        document: &Document<'s, 'a>,
        context: &Context<'a>,
        object_arena: &mut Bump,
        batch: &mut Batch<'s>,
    ) {
        let FileScan { groups, options, wants_rewrites, .. } = *self.scan;
        let source = document.source;
        let may_be_quoted = document.may_be_quoted();
        let mut changes: Vec<fix::ManifestEdits> = Vec::new();
        // For each change, the index of its object's result.
        let mut changed: Vec<usize> = Vec::new();
        for manifest in document.manifests.iter().filter(|it| !groups.is_invalid(source, it.node.offset)) {
            let location = SourceLocation { source, offset: manifest.node.offset as usize, may_be_quoted };
            object_arena.reset();
            let object_context = Context::new(self.scan.config, self.files, object_arena);
            match self.predict(manifest, location, &object_context, &mut batch.errors) {
                Ok(result) => batch.results.push(result),
                Err(error) => {
                    let offset = if error.offset == 0 { location.offset } else { error.offset as usize };
                    batch.errors.push(Diagnostic::at(source, offset, error.to_string()));
                    continue;
                }
            }
            if (wants_rewrites || options.with_diff)
                && let Some(change) = self.fix_of(manifest, context)
            {
                changes.push(change);
                changed.push(batch.results.len() - 1);
            }
        }
        if changes.is_empty() {
            return;
        }
        let rewrite = fix::rewrite(document, &changes, context.arena);
        if options.with_diff {
            let titles: Vec<String> = changed.iter().map(|index| batch.results[*index].title()).collect();
            for (index, diff) in
                changed.into_iter().zip(fix::diffs(document, &changes, &rewrite, &titles, context.arena))
            {
                batch.results[index].diff = diff;
            }
        }
        if wants_rewrites {
            batch.rewrites.push(rewrite);
        }
    }

    fn predict<'s, 'a>(
        &'a self,
        manifest: &Manifest<'a>,
        location: SourceLocation<'s>,
        context: &Context<'a>,
        errors: &mut Vec<Diagnostic>,
    ) -> ViewResult<ObjectResult<'s>> {
        let FileScan { config, stored, groups, options, .. } = *self.scan;
        let kinds = &config.custom_kinds;
        let object = Object::read(manifest.node, kinds)?;
        let namespace = self.namespace_of(&object);

        let mut admission = match stored.get(&object, namespace) {
            None => {
                self.chain.predict(&Request::new(&object, None, namespace, self.user, Origin::Manifest), context)?
            }
            Some(stored) => {
                let old = Object::read(node_from_value(context.arena, stored), kinds).ok();
                let new = Object::read(copy_of_value(context.arena, applied(&manifest.node.to_json(), stored)), kinds)?;
                self.chain
                    .predict(&Request::new(&new, old.as_ref(), namespace, self.user, Origin::Manifest), context)?
            }
        };
        groups.add_notes(std::mem::take(&mut admission.notes));
        if admission.would_be_stored() && groups.may_read(&object) {
            let mutated = Object::read(admission.object, kinds)?;
            let as_stored = Object::read(admission::with_defaults(&mutated, context.arena), kinds)?;
            groups.store(&as_stored, namespace);
            let mut so_far = self.files.so_far.write();
            so_far.remove(object.kind, namespace, object.name());
            so_far.add_manifest(namespace, &as_stored);
        }

        let mutated = admission.object;
        let mut result = ObjectResult::new(&object, namespace, admission, config, Some(location));
        if options.with_manifest {
            match yaml::to_string(&mutated) {
                Ok(text) => result.manifest = Some(text),
                Err(error) => {
                    errors.push(Diagnostic::at(location.source, location.offset, format!("cannot print it: {error}")));
                }
            }
        }
        Ok(result)
    }

    /// A file gets only the safeguards' own mutations, and gets them as if a person sent its object for the first time.
    fn fix_of<'m, 'a>(
        &'a self,
        manifest: &'m Manifest<'a>,
        context: &Context<'a>,
    ) -> Option<fix::ManifestEdits<'m, 'a>> {
        let object = Object::read(manifest.node, &context.config.custom_kinds).ok()?;
        let request = Request::new(&object, None, self.namespace_of(&object), UserInfo::default(), Origin::Manifest);
        fix::ManifestEdits::new(manifest, Chain(&[&Safeguards]).mutate(&request, context).ok()?.edits)
    }

    /// The scope of an unknown kind may be only a guess, so it is guessed only where a policy needs it.
    fn namespace_of<'a>(&'a self, object: &Object<'a>) -> &'a str {
        let default = self.scan.default_namespace;
        if object.kind != Kind::Other || !policies::may_judge(object.api_version, object.kind_name, self.scan.groups) {
            return object.namespace_or(default);
        }
        match object.metadata.namespace {
            _ if !self.files.all.snapshot.state.api_type(object.api_version, object.kind_name).is_namespaced => "",
            "" => default,
            given => given,
        }
    }
}
