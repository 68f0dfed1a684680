//! Judges a cluster's objects as they arrive. What a controller has made is reported under its workload.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use admission::finding::Finding;
use admission::{Admission, Chain, Context, Origin, Request, UserInfo};
use bumpalo::Bump;
use cluster::{Address, ApiError, DiscoveredType, IgnoreStatus, ResourceType};
use model::edit::{self, Edit};
use model::json::JsonReader;
use model::kind::{Kind, classify, group_of};
use model::object::{Object, Owner};
use model::path::FieldPath;
use model::view::ViewResult;
use model::yaml;
use report::{ObjectResult, Report, ReportedFinding, SharedTexts};
use source::{Diagnostic, fix};

use crate::Purpose;
use crate::live::{LiveScan, Visit};
use crate::questions::LiveCluster;
use crate::status::is_in_use;

/// What becomes of an object whose workload is not among the results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfOwnerMissing {
    /// It waits until the owner has been fetched.
    Wait,
    ReportAlone,
    Skip,
}

/// An object that waits for its owner.
struct Waiting {
    resource: ResourceType,
    json: String,
    owner: Address,
}

/// What stays the same for every object of a scan.
#[derive(Clone, Copy)]
pub struct Judge<'c> {
    pub scan: &'c LiveScan<'c>,
    pub chain: Chain<'c>,
    pub environment: &'c LiveCluster,
    pub user: UserInfo<'c>,
    /// The types that are being listed, parents first.
    pub types: &'c [DiscoveredType],
}

pub struct Collector<'c> {
    judge: Judge<'c>,
    visitor: &'c mut dyn FnMut(Visit),
    report: Report<'static>,
    texts: SharedTexts,
    /// By UID, the index of the result that an object is reported under.
    result_of: HashMap<String, usize>,
    /// Hashes of the findings that each result has, which its Pods would only repeat.
    reported: HashSet<u64>,
    hasher: RandomState,
    waiting: Vec<Waiting>,
}

impl<'c> Collector<'c> {
    pub fn new(judge: Judge<'c>, visitor: &'c mut dyn FnMut(Visit)) -> Self {
        Self {
            judge,
            visitor,
            report: Report::default(),
            texts: SharedTexts::default(),
            result_of: HashMap::new(),
            reported: HashSet::new(),
            hasher: RandomState::new(),
            waiting: Vec::new(),
        }
    }

    /// Fetches the missing owners, and theirs, and then adds each generation after its parents.
    pub async fn finish(mut self) -> Result<Report<'static>, ApiError> {
        let mut asked: HashSet<Address> = HashSet::new();
        let mut next = 0;
        while let Some(owner) = self.waiting.get(next).map(|child| child.owner.clone()) {
            next += 1;
            if asked.insert(owner.clone())
                && let Some(found) =
                    self.judge.scan.cluster.get(&owner).await.ignore_status(&[ApiError::FORBIDDEN])?.flatten()
            {
                self.add(&owner.resource, &found.to_string(), IfOwnerMissing::Wait);
            }
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|child| self.judge.types.iter().position(|served| served.resource == child.resource));
        for child in waiting {
            self.add(&child.resource, &child.json, IfOwnerMissing::ReportAlone);
        }
        Ok(self.report)
    }

    pub fn add(&mut self, resource: &ResourceType, json: &str, if_owner_missing: IfOwnerMissing) {
        let arena = Bump::with_capacity(json.len() * 2);
        let node = match JsonReader::for_api(&arena, usize::MAX).read(json) {
            Ok(node) => node,
            Err(error) => return self.error(format!("a {} cannot be read: {error}", resource.kind)),
        };
        let context = Context::new(self.judge.scan.config, self.judge.environment, &arena);
        let object = Object::read_as(node, &resource.api_version, &resource.kind, &context.config.custom_kinds);
        let added = object.and_then(|object| {
            if self.result_of.contains_key(object.metadata.uid) {
                return Ok(());
            }
            let owner = owning_workload(&object, &context);
            if let Some(index) = owner.and_then(|owner| self.result_of.get(owner.uid)) {
                return self.add_under(*index, &object, &context);
            }
            match (if_owner_missing, owner.and_then(|owner| self.address_of(owner, object.metadata.namespace))) {
                (IfOwnerMissing::Skip, _) => {}
                (IfOwnerMissing::Wait, Some(owner)) => {
                    self.waiting.push(Waiting { resource: resource.clone(), json: json.into(), owner });
                }
                _ => self.add_result(&object, &context)?,
            }
            Ok(())
        });
        if let Err(error) = added {
            let metadata = node.get("metadata");
            self.error(format!("{}: {error}", resource.at(metadata.str("namespace"), metadata.str("name"))));
        }
    }

    fn error(&mut self, message: String) {
        self.report.errors.push(Diagnostic::general(message));
    }

    fn address_of(&self, owner: &Owner, namespace: &str) -> Option<Address> {
        let mut types = self.judge.types.iter().filter(|served| served.is_namespaced);
        Some(types.find(|served| served.resource.is(owner.api_version, owner.kind))?.at(namespace, owner.name))
    }

    fn add_result<'a>(&mut self, object: &Object<'a>, context: &Context<'a>) -> ViewResult<()>
    where
        'c: 'a,
    {
        let Judge { scan, chain, user, .. } = self.judge;
        let namespace = object.metadata.namespace;
        let request = Request::new(object, None, namespace, user, Origin::Stored);
        let mut admission =
            if scan.purpose.is_audit() { chain.audit(&request, context)? } else { chain.predict(&request, context)? };
        scan.groups.add_notes(std::mem::take(&mut admission.notes));
        let mut rules = safeguards::all_rules().iter();
        if !admission.has_custom_policy
            && !rules.any(|rule| rule.judges(object.kind, object.api_version, object.kind_name))
        {
            // Its type was listed only for the groups, and none of them has selected it.
            return Ok(());
        }

        let index = self.report.results.len();
        if object.kind.makes_pods() {
            let can_repeat = |finding: &&Finding| !finding.rule.built_in().is_some_and(|rule| rule.is_best_practice());
            for finding in admission.findings.iter().filter(can_repeat) {
                self.mark_reported(index, finding, object);
            }
        }
        let mutated = admission.object;
        let mut result = ObjectResult::new(object, namespace, admission, scan.config, None);
        result.uid = object.metadata.uid.into();
        self.texts.share(&mut result.findings);

        let as_manifest = |node| fix::without_server_fields(node, object, context.arena);
        if scan.options.with_manifest {
            match yaml::to_string(&as_manifest(mutated).to_json()) {
                Ok(text) => result.manifest = Some(text),
                Err(error) => self.error(format!("cannot print {}: {error}", result.title())),
            }
        }
        if scan.options.with_diff && result.is_mutated() {
            result.diff = fix::diff_objects(&result.title(), as_manifest(object.node), as_manifest(mutated));
        }
        if object.kind != Kind::Pod {
            self.result_of.insert(result.uid.clone(), index);
        }
        let result = self.report.results.push_mut(result);
        (self.visitor)(Visit { object, mutated, result, is_child_of_result: false, user, context });
        Ok(())
    }

    /// Adds what only a made object shows, such as a sidecar that was injected into a Pod.
    fn add_under<'a>(&mut self, index: usize, made: &Object<'a>, context: &Context<'a>) -> ViewResult<()>
    where
        'c: 'a,
    {
        let Judge { scan, chain, user, .. } = self.judge;
        if made.kind != Kind::Pod {
            self.result_of.insert(made.metadata.uid.into(), index);
        }
        if !is_in_use(made) {
            return Ok(());
        }
        // Our own rules would find nothing in a ReplicaSet or a Job that they do not find in its Pods.
        if made.kind == Kind::Pod || !scan.groups.is_empty() {
            let mut admission = if scan.purpose.is_audit() {
                chain.validate(&Request::replacing(made), context)?
            } else {
                admit_replacement(chain, made, context)?
            };
            admission.findings.retain(|finding| {
                (made.kind == Kind::Pod || finding.rule.built_in().is_none())
                    && self.mark_reported(index, finding, made)
            });
            let result = &mut self.report.results[index];
            result.has_custom_policy |= admission.has_custom_policy;
            for mut finding in admission.findings {
                finding.message += &match scan.purpose {
                    Purpose::BackgroundAudit => format!(" (in a {})", made.kind_name),
                    _ => format!(" (in {} {})", made.kind_name, made.name()),
                };
                result.add([ReportedFinding::new(finding, made, None)]);
            }
        }
        let result = &self.report.results[index];
        (self.visitor)(Visit { object: made, mutated: made.node, result, is_child_of_result: true, user, context });
        Ok(())
    }

    /// Returns whether it is new to that result.
    fn mark_reported(&mut self, index: usize, finding: &Finding, object: &Object) -> bool {
        self.reported.insert(self.hasher.hash_one((index, finding.identity(object))))
    }
}

/// Any other owner has no template that would stand for this object.
fn owning_workload<'o, 'a>(object: &'o Object<'a>, context: &Context) -> Option<&'o Owner<'a>> {
    let owner = object.controller()?;
    let (owner_kind, _) = classify(group_of(owner.api_version), owner.kind, &context.config.custom_kinds);
    (object.kind.is_derived() && owner_kind.makes_pods()).then_some(owner)
}

/// Admits what a controller would make in place of a stored object. That lacks the containers of `kubectl debug`.
pub fn admit_replacement<'a>(chain: Chain, stored: &Object<'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
    if stored.pod().is_none_or(|pod| pod.spec.ephemeral_containers.is_empty()) {
        return chain.admit(&Request::replacing(stored), context);
    }
    let removal = Edit::remove(FieldPath::of(&["spec", "ephemeralContainers"]));
    let (tree, _) = edit::apply(context.arena, stored.node, &[removal]);
    let replacement = Object::read_as(tree, stored.api_version, stored.kind_name, &[])?;
    chain.admit(&Request::replacing(&replacement), context)
}
