//! Judges a cluster's objects as if they were submitted anew. What a controller makes is reported under its workload.

use std::collections::{HashMap, HashSet};

use bumpalo::Bump;
use serde_json::value::RawValue;

use super::cluster_facts;
use super::selection::{Selector, judged_types};
use crate::cluster::{Address, ApiError, Cluster, ResourceType, Selection, Tolerate};
use crate::config::{Policy, Sender};
use crate::engine::{self, Context, Request, Verdict};
use crate::fix;
use crate::model::finding::{Action, Finding};
use crate::model::json::JsonReader;
use crate::model::kind::{Kind, group_of};
use crate::model::object::Object;
use crate::model::view::Shaped;
use crate::report::{ObjectResult, Report, ReportedFinding};
use crate::source::{Remark, yaml};

pub struct LiveScan<'c> {
    pub cluster: &'c Cluster,
    pub policy: &'c Policy,
    pub selector: Selector<'c>,
    pub wants_manifests: bool,
    pub wants_diffs: bool,
    /// The webhook is about to be installed where the API server does not enforce Pod Security labels.
    pub starts_standing_in: bool,
}

/// Sees each reported object and each Pod, with the result that it is reported under.
pub type Visitor<'v> = &'v mut dyn FnMut(&Object, &ObjectResult, Context);

impl LiveScan<'_> {
    pub async fn run(&self, on_count: &dyn Fn(usize), visit_object: Visitor<'_>) -> anyhow::Result<Report<'static>> {
        let types = judged_types(self.cluster, self.policy).await?;
        let addresses = self.selector.addresses(&types)?;
        let mut facts = cluster_facts(self.cluster, [self.selector.namespace]).await?;
        facts.is_built_in_admission_off |= self.starts_standing_in;
        let context = Context { policy: self.policy, facts: &facts, now: jiff::Timestamp::now() };
        let mut tally = Tally {
            scan: self,
            context,
            types: &types,
            visit_object,
            report: Report::default(),
            workloads: HashMap::new(),
            reported: HashSet::new(),
            waiting: Vec::new(),
        };
        for address in &addresses {
            let fields =
                if address.name.is_empty() { String::new() } else { format!("metadata.name={}", address.name) };
            let mut count = 0;
            let visit = |items: &[&RawValue], _| {
                items.iter().for_each(|item| tally.add(&address.resource, item.get(), true));
                count += items.len();
                on_count(items.len());
            };
            let listed = self
                .cluster
                .for_each_page(
                    &address.collection(),
                    Selection { labels: self.selector.labels, fields: &fields },
                    visit,
                )
                .await;
            match listed.tolerate(&[ApiError::NOT_FOUND]) {
                Err(error) if error.is(ApiError::FORBIDDEN) => {
                    tally.report.errors.push(Remark::general(error.to_string()))
                }
                Err(error) => return Err(error.into()),
                Ok(_) => anyhow::ensure!(count > 0 || address.name.is_empty(), "there is no {address}"),
            }
        }
        tally.adopt_waiting().await?;
        let mut report = tally.report;
        report.results.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(report)
    }
}

/// An object whose owner the selection did not include.
struct Waiting {
    resource: ResourceType,
    json: String,
    owner: Address,
}

struct Tally<'t, 'v> {
    scan: &'t LiveScan<'t>,
    context: Context<'t>,
    types: &'t [ResourceType],
    visit_object: Visitor<'v>,
    report: Report<'static>,
    /// The result that each UID is reported under.
    workloads: HashMap<String, usize>,
    /// The security findings of each result, which its Pods would only repeat.
    reported: HashSet<(usize, String)>,
    waiting: Vec<Waiting>,
}

impl Tally<'_, '_> {
    /// Fetches the missing owners, and theirs, and then adds each generation after its parents.
    async fn adopt_waiting(&mut self) -> Result<(), ApiError> {
        let (mut generations, mut asked): (Vec<Vec<Waiting>>, HashSet<String>) = Default::default();
        while !self.waiting.is_empty() {
            let children = std::mem::take(&mut self.waiting);
            for Waiting { owner, .. } in children.iter().filter(|child| asked.insert(child.owner.url())) {
                if let Some(found) = self.scan.cluster.get(owner).await.tolerate(&[ApiError::FORBIDDEN])?.flatten() {
                    self.add(&owner.resource, &found.to_string(), true);
                }
            }
            generations.push(children);
        }
        let mut waiting: Vec<Waiting> = generations.into_iter().flatten().collect();
        waiting.sort_by_key(|child| self.types.iter().position(|resource| *resource == child.resource));
        waiting.iter().for_each(|child| self.add(&child.resource, &child.json, false));
        Ok(())
    }

    fn add(&mut self, resource: &ResourceType, json: &str, may_wait: bool) {
        let arena = Bump::with_capacity(json.len() * 2);
        let problem = match JsonReader::for_api(&arena, usize::MAX).read(json) {
            Ok(node) => {
                let read =
                    Object::read_as(node, &resource.api_version, &resource.kind, &self.context.policy.custom_kinds);
                let Err(error) =
                    read.and_then(|object| self.add_object(&object, resource, may_wait.then_some(json), &arena))
                else {
                    return;
                };
                let metadata = node.get("metadata");
                format!("{}: {error}", resource.at(metadata.str("namespace"), metadata.str("name")))
            }
            Err(error) => format!("a {} cannot be read: {error}", resource.kind),
        };
        self.report.errors.push(Remark::general(problem));
    }

    /// With `json`, an object whose owner is not known yet is put aside.
    fn add_object<'a>(
        &mut self,
        object: &Object<'a>,
        resource: &ResourceType,
        json: Option<&str>,
        arena: &'a Bump,
    ) -> Shaped<()>
    where
        Self: 'a,
    {
        let (namespace, uid) = (object.metadata.namespace, object.metadata.uid);
        if self.workloads.contains_key(uid) {
            return Ok(());
        }
        let results_before = self.report.results.len();
        let owner = object.controller().filter(|_| object.kind.is_derived());
        let index = match owner.and_then(|owner| self.workloads.get(owner.uid).copied()) {
            Some(index) => index,
            None => {
                let owner_type = |owner: &crate::model::object::Owner| {
                    let is_its = |it: &&ResourceType| {
                        it.kind == owner.kind && it.group() == group_of(owner.api_version) && it.kind != "Node"
                    };
                    self.types.iter().find(is_its).map(|resource| resource.at(namespace, owner.name))
                };
                if let Some((json, owner)) = json.zip(owner.and_then(owner_type)) {
                    self.waiting.push(Waiting { resource: resource.clone(), json: json.into(), owner });
                    return Ok(());
                }
                self.add_result(object, arena)?
            }
        };
        if object.kind != Kind::Pod {
            self.workloads.insert(uid.into(), index);
        } else if is_running_pod(object) {
            self.add_pod_findings(object, index);
        }
        if object.kind == Kind::Pod || index == results_before {
            (self.visit_object)(object, &self.report.results[index], self.context);
        }
        Ok(())
    }

    fn add_result<'a>(&mut self, object: &Object<'a>, arena: &'a Bump) -> Shaped<usize>
    where
        Self: 'a,
    {
        let (namespace, index) = (object.metadata.namespace, self.report.results.len());
        let evaluation =
            engine::evaluate(Request { object, old: None, namespace, sender: Sender::Unknown }, self.context, arena)?;
        let security = evaluation.findings.iter().filter(|finding| finding.rule.is_security());
        self.reported.extend(security.map(|finding| (index, finding.identity())));
        let mutated = evaluation.mutated;
        let mut result = ObjectResult::new(object, namespace, evaluation, None);
        let as_manifest = |node| fix::without_server_fields(node, object, arena);
        match self.scan.wants_manifests.then(|| yaml::to_string(&as_manifest(mutated).to_json())).transpose() {
            Ok(text) => result.manifest = text,
            Err(error) => self.report.errors.push(Remark::general(format!("cannot print {}: {error}", result.title()))),
        }
        if self.scan.wants_diffs && result.is_mutated() {
            result.diff = fix::diff_objects(&result.title(), as_manifest(object.node), as_manifest(mutated));
        }
        self.report.results.push(result);
        Ok(index)
    }

    /// What only the Pod shows, such as an injected sidecar.
    fn add_pod_findings(&mut self, pod: &Object, index: usize) {
        let result = &mut self.report.results[index];
        for finding in replacement_findings(pod, self.context) {
            if self.reported.insert((index, finding.identity())) {
                let message = format!("{} (in Pod {})", finding.message, pod.name());
                result.verdict = result.verdict.min(Verdict::of([finding.action].into_iter()));
                result.findings.push(ReportedFinding::new(Finding { message, ..finding }, pod.node, None));
            }
        }
    }
}

pub fn is_running_pod(object: &Object) -> bool {
    object.kind == Kind::Pod && !matches!(object.node.get("status").str("phase"), "Succeeded" | "Failed")
}

/// What would be found in the Pod that a controller makes to replace this one.
pub fn replacement_findings<'a>(pod: &Object<'a>, context: Context) -> Vec<Finding<'a>> {
    let sender = if pod.is_mirror_pod() { Sender::Kubelet } else { Sender::Controller };
    let request = Request { object: pod, old: None, namespace: pod.metadata.namespace, sender };
    let mut findings = engine::validate(request, context);
    findings.extend(
        engine::admission::predict(request, context).into_iter().filter(|finding| finding.action == Action::Deny),
    );
    findings.retain(|finding| !finding.path.passes_through("ephemeralContainers"));
    findings
}
