//! Judges a cluster's objects as they arrive. What a controller makes is reported under its workload.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use bumpalo::Bump;

use super::live::{LiveScan, Visitor};
use super::pods::{is_in_use, is_running_pod, pod_findings, replacement_findings};
use super::{Purpose, groups};
use crate::cluster::{Address, ApiError, ResourceType, Served, Tolerate};
use crate::config::Sender;
use crate::engine::{self, Context, Request};
use crate::fix;
use crate::model::json::JsonReader;
use crate::model::kind::{Kind, classify, group_of};
use crate::model::object::{Object, Owner};
use crate::model::view::Shaped;
use crate::report::{ObjectResult, Report, ReportedFinding, SharedTexts};
use crate::source::{Remark, yaml};

/// What becomes of an object whose owner is not among the results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// It waits until the owner has been fetched.
    Listed,
    /// It has waited, and now counts by itself.
    Late,
    /// It is left out.
    Unselected,
}

/// An object whose owner the selection did not include.
struct Waiting {
    resource: ResourceType,
    json: String,
    owner: Address,
}

pub struct Tally<'t, 'v> {
    scan: &'t LiveScan<'t>,
    context: Context<'t>,
    types: &'t [Served],
    visit_object: Visitor<'v>,
    report: Report<'static>,
    texts: SharedTexts,
    /// The result that each UID is reported under.
    workloads: HashMap<String, usize>,
    /// The security findings of each result, which its Pods would only repeat, as hashes.
    reported: HashSet<u64>,
    hasher: RandomState,
    waiting: Vec<Waiting>,
}

impl<'t, 'v> Tally<'t, 'v> {
    pub fn new(scan: &'t LiveScan<'t>, context: Context<'t>, types: &'t [Served], visit_object: Visitor<'v>) -> Self {
        let (report, texts, workloads, reported, hasher, waiting) = Default::default();
        Self { scan, context, types, visit_object, report, texts, workloads, reported, hasher, waiting }
    }

    /// Fetches the missing owners, and theirs, and then adds each generation after its parents.
    pub async fn finish(mut self) -> Result<Report<'static>, ApiError> {
        let (mut asked, mut next): (HashSet<String>, usize) = Default::default();
        while let Some(owner) = self.waiting.get(next).map(|child| child.owner.clone()) {
            next += 1;
            if asked.insert(owner.url())
                && let Some(found) = self.scan.cluster.get(&owner).await.tolerate(&[ApiError::FORBIDDEN])?.flatten()
            {
                self.add(&owner.resource, &found.to_string(), Arrival::Listed);
            }
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|child| self.types.iter().position(|served| served.resource == child.resource));
        waiting.iter().for_each(|child| self.add(&child.resource, &child.json, Arrival::Late));
        Ok(self.report)
    }

    pub fn add(&mut self, resource: &ResourceType, json: &str, arrival: Arrival) {
        let arena = Bump::with_capacity(json.len() * 2);
        let problem = match JsonReader::for_api(&arena, usize::MAX).read(json) {
            Ok(node) => {
                let read =
                    Object::read_as(node, &resource.api_version, &resource.kind, &self.context.policy.custom_kinds);
                let added = read.and_then(|object| self.add_object(&object, resource, (json, arrival), &arena));
                let (Err(error), metadata) = (added, node.get("metadata")) else { return };
                format!("{}: {error}", resource.at(metadata.str("namespace"), metadata.str("name")))
            }
            Err(error) => format!("a {} cannot be read: {error}", resource.kind),
        };
        self.report.errors.push(Remark::general(problem));
    }

    fn add_object<'a>(
        &mut self,
        object: &Object<'a>,
        resource: &ResourceType,
        (json, arrival): (&str, Arrival),
        arena: &'a Bump,
    ) -> Shaped<()>
    where
        't: 'a,
    {
        let (namespace, uid) = (object.metadata.namespace, object.metadata.uid);
        if self.workloads.contains_key(uid) {
            return Ok(());
        }
        // Anything else has no template that would stand for this object.
        let is_workload = |owner: &&Owner| {
            let kind = classify(group_of(owner.api_version), owner.kind, &self.context.policy.custom_kinds).0;
            kind.makes_pods()
        };
        let owner = object.controller().filter(|_| object.kind.is_derived()).filter(is_workload);
        let parent = owner.and_then(|owner| self.workloads.get(owner.uid).copied());
        let address_of = |owner: &Owner| {
            let is_its = |served: &&Served| served.resource.is(owner.api_version, owner.kind) && served.is_namespaced;
            self.types.iter().find(is_its).map(|served| served.resource.at(namespace, owner.name))
        };
        if parent.is_none() && arrival == Arrival::Unselected {
            return Ok(());
        } else if let (None, Arrival::Listed, Some(owner)) = (parent, arrival, owner.and_then(address_of)) {
            self.waiting.push(Waiting { resource: resource.clone(), json: json.into(), owner });
            return Ok(());
        }
        let Some(index) = parent.map_or_else(|| self.add_result(object, arena), |index| Ok(Some(index)))? else {
            return Ok(());
        };
        if object.kind != Kind::Pod {
            self.workloads.insert(uid.into(), index);
        }
        if is_running_pod(object) {
            self.add_pod_findings(object, index);
        }
        if parent.is_some() && is_in_use(object) {
            self.add_group_findings(object, index, arena);
        }
        if object.kind == Kind::Pod || parent.is_none() {
            (self.visit_object)(object, &self.report.results[index], self.context);
        }
        Ok(())
    }

    /// `None` for an object that was listed only for the groups, and that none of them judges.
    fn add_result<'a>(&mut self, object: &Object<'a>, arena: &'a Bump) -> Shaped<Option<usize>>
    where
        't: 'a,
    {
        let (namespace, index, policy) = (object.metadata.namespace, self.report.results.len(), self.context.policy);
        let request = Request { object, old: None, namespace, sender: Sender::Unknown };
        let evaluation = match self.scan.purpose {
            Purpose::Check => engine::evaluate(request, self.context, arena)?,
            Purpose::Audit | Purpose::BackgroundAudit => engine::inspect(request, self.context),
        };
        let mutated = evaluation.mutated;
        let by_groups = match self.scan.groups.filter(|groups| !groups.is_empty()) {
            Some(groups) => {
                let object = &Object::read_as(mutated, object.api_version, object.kind_name, &policy.custom_kinds)?;
                groups.judge(Request { object, ..request }, policy, arena)
            }
            None => None,
        };
        if by_groups.is_none() && !object.kind.is_judged() {
            return Ok(None);
        }
        let security = evaluation.findings.iter().filter(|finding| finding.rule.is_security());
        self.reported.extend(security.map(|finding| self.hasher.hash_one((index, finding.identity(object)))));
        let mut result = ObjectResult::new(object, namespace, evaluation, None);
        (result.uid, result.is_judged_by_group) = (object.metadata.uid.into(), by_groups.is_some());
        by_groups.into_iter().for_each(|found| result.add(groups::reported(found, object, None)));
        self.texts.share(&mut result.findings);
        let as_manifest = |node| fix::without_server_fields(node, object, arena);
        match self.scan.extras.manifest.then(|| yaml::to_string(&as_manifest(mutated).to_json())).transpose() {
            Ok(text) => result.manifest = text,
            Err(error) => self.report.errors.push(Remark::general(format!("cannot print {}: {error}", result.title()))),
        }
        if self.scan.extras.diff && result.is_mutated() {
            result.diff = fix::diff_objects(&result.title(), as_manifest(object.node), as_manifest(mutated));
        }
        self.report.results.push(result);
        Ok(Some(index))
    }

    /// What only the Pod shows, such as an injected sidecar.
    fn add_pod_findings(&mut self, pod: &Object, index: usize) {
        let mut findings = match self.scan.purpose {
            Purpose::Check => replacement_findings(pod, self.context),
            Purpose::Audit | Purpose::BackgroundAudit => pod_findings(pod, self.context),
        };
        findings.retain(|finding| self.reported.insert(self.hasher.hash_one((index, finding.identity(pod)))));
        let findings = findings.into_iter().map(|finding| ReportedFinding::new(finding, pod.node, None));
        self.add_under(index, pod, findings.collect());
    }

    /// A group counts once for a workload, however many of its Pods it would refuse.
    fn add_group_findings<'a>(&mut self, made: &Object<'a>, index: usize, arena: &'a Bump) {
        let (namespace, policy) = (made.metadata.namespace, self.context.policy);
        let request = Request { object: made, old: None, namespace, sender: Sender::Controller };
        let Some(mut found) = self.scan.groups.and_then(|groups| groups.judge(request, policy, arena)) else { return };
        self.report.results[index].is_judged_by_group = true;
        let known = &self.report.results[index].findings;
        found.retain(|finding| !known.iter().any(|it| it.rule.name() == &*finding.rule));
        self.add_under(index, made, groups::reported(found, made, None));
    }

    fn add_under(&mut self, index: usize, made: &Object, findings: Vec<ReportedFinding>) {
        let in_it = |finding: ReportedFinding| {
            let message = match self.scan.purpose {
                Purpose::BackgroundAudit => format!("{} (in a {})", finding.message, made.kind_name),
                _ => format!("{} (in {} {})", finding.message, made.kind_name, made.name()),
            };
            ReportedFinding { message: message.into(), ..finding }
        };
        if !findings.is_empty() {
            self.report.results[index].add(findings.into_iter().map(in_it));
        }
    }
}
