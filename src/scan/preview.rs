//! What a change of configuration would do: the chain's predictions under the new one, against those under the old.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use admission::config::{Configuration, Spec};
use admission::finding::Action;
use admission::{Admission, Chain, Context, Origin, Request, Verdict};
use cluster::{ApiError, Cluster, ListOptions, text, types};
use kubewarden_host::Modules;
use model::kind::Kind;
use model::object::Object;
use model::view::ViewResult;
use report::{ObjectResult, ReportedRule};
use source::Diagnostic;

use crate::capacity::Capacity;
use crate::collector::admit_replacement;
use crate::groups::{GroupOptions, PolicyGroups};
use crate::live::{LiveScan, OnPage, Visit};
use crate::status::{is_finished, is_terminating};
use crate::{Purpose, ResultOptions, ScanError, Selector, policies};

pub struct ConfigChange<'c> {
    pub cluster: &'c Cluster,
    pub modules: &'c Arc<Modules>,
    /// `None` before the safeguards are installed.
    pub old: Option<&'c Configuration>,
    pub new: &'c Configuration,
    /// The webhook is about to be installed where the API server does not enforce Pod Security labels.
    pub will_replace_psa_plugin: bool,
}

#[derive(Default)]
pub struct Preview {
    /// What the webhook would do under the new configuration. Cluster-scoped objects are under "".
    pub namespaces: BTreeMap<String, Impact>,
    /// Whether it would deny, mutate or strand anything that it does not today.
    pub has_new_impact: bool,
    pub capacity: Capacity,
    /// The namespaces that are left alone because AKS has labelled them as its own.
    pub platform_namespaces: BTreeSet<String>,
    /// What could not be checked.
    pub errors: Vec<Diagnostic>,
    /// Whether the errors could hide a stranded workload.
    pub may_miss_stranded: bool,
}

#[derive(Default)]
pub struct Impact {
    pub objects: Vec<Affected>,
    /// By the workload's kind and name.
    pub stranded: BTreeMap<String, Stranded>,
}

/// A workload whose Pods are admitted today, and would be refused.
#[derive(Default)]
pub struct Stranded {
    /// Those that could not be replaced. An idle workload has none.
    pub running_pods: usize,
    pub rules: BTreeSet<ReportedRule>,
}

pub struct Affected {
    pub result: ObjectResult<'static>,
    /// Its autoscaler's target is a share of a request that would change.
    pub is_autoscaled: bool,
}

impl Impact {
    pub fn with_verdict(&self, verdict: Verdict) -> usize {
        self.objects.iter().filter(|object| object.result.verdict == verdict).count()
    }

    pub fn mutated(&self) -> usize {
        self.objects.iter().filter(|object| object.result.is_mutated()).count()
    }

    /// An idle workload counts with its next Pod.
    pub fn stranded_pods(&self) -> usize {
        self.stranded.values().map(|workload| workload.running_pods.max(1)).sum()
    }
}

impl Preview {
    pub fn stranded(&self) -> impl Iterator<Item = &Stranded> {
        self.namespaces.values().flat_map(|impact| impact.stranded.values())
    }
}

impl ConfigChange<'_> {
    pub async fn preview(&self, on_page: OnPage<'_>) -> Result<Preview, ScanError> {
        let uninstalled = Configuration::new(Spec { suspended: true, ..Spec::default() }, &[]);
        let uninstalled = uninstalled.expect("the default configuration is valid");
        let old_config = self.old.unwrap_or(&uninstalled);
        let old_groups = self.groups(old_config).await?;
        let new_groups = self.groups(self.new).await?;
        let comparison = Comparison {
            old_config,
            old_chain: Chain(&policies::of_cluster(&old_groups)),
            new_chain: Chain(&policies::of_cluster(&new_groups)),
            has_groups: !new_groups.is_empty(),
        };
        let scan = LiveScan {
            cluster: self.cluster,
            config: self.new,
            groups: &new_groups,
            selector: Selector::default(),
            purpose: Purpose::Preview,
            options: ResultOptions::default(),
            will_replace_psa_plugin: self.will_replace_psa_plugin,
        };

        let mut preview = Preview::default();
        let mut compare = |visit: Visit| {
            if let Err(error) = comparison.add(&visit, &mut preview) {
                preview.errors.push(Diagnostic::general(format!("{}: {error}", visit.result.title())));
            }
        };
        let mut report = scan.run(on_page, &mut compare).await?;

        preview.errors.append(&mut report.errors);
        // A group that cannot be evaluated from here, with or without the change, must not block every change.
        let old_errors = old_groups.errors();
        let new_errors = new_groups.errors();
        let has_unchecked = !preview.errors.is_empty() || !new_errors.is_subset(&old_errors);
        preview.may_miss_stranded = has_unchecked && self.can_deny(&new_groups);
        preview.errors.extend(new_errors);

        let autoscaled = autoscaled_workloads(self.cluster).await;
        for result in report.results.into_iter().filter(|it| it.verdict < Verdict::Allowed || it.is_mutated()) {
            let is_resized = result.mutations.iter().any(|mutation| mutation.rule == &safeguards::RESOURCE_REQUESTS);
            let is_autoscaled = is_resized && autoscaled.contains(&result.name_in_full());
            let impact = preview.namespaces.entry(result.namespace.clone()).or_default();
            impact.objects.push(Affected { result, is_autoscaled });
        }
        Ok(preview)
    }

    /// The configuration decides which groups are valid, and how they reach registries.
    async fn groups(&self, config: &Configuration) -> Result<PolicyGroups, ApiError> {
        let cluster = Some(self.cluster);
        let options = GroupOptions { config, cluster, modules: self.modules, purpose: Purpose::Preview, only: &[] };
        if config.spec.suspended { Ok(PolicyGroups::none(options)) } else { PolicyGroups::stored(options).await }
    }

    fn can_deny(&self, groups: &PolicyGroups) -> bool {
        self.new.enforces_any_rule()
            || self.will_replace_psa_plugin
            || self.new.spec.pod_security_admission != self.old.and_then(|old| old.spec.pod_security_admission.clone())
            || !groups.is_empty()
            || self.old.is_some_and(|old| old.spec.suspended)
    }
}

struct Comparison<'c> {
    old_config: &'c Configuration,
    old_chain: Chain<'c>,
    new_chain: Chain<'c>,
    has_groups: bool,
}

impl Comparison<'_> {
    fn add(&self, visit: &Visit, preview: &mut Preview) -> ViewResult<()> {
        if !preview.has_new_impact && !visit.is_child_of_result {
            preview.has_new_impact = self.is_newly_denied_or_mutated(visit)?;
        }
        let object = visit.object;
        if !makes_more_pods(object) {
            return Ok(());
        }
        preview.capacity.add(visit);
        let namespace = object.metadata.namespace;
        if !self.old_config.is_system(namespace)
            && visit.context.environment.cluster_state().belongs_to_platform(namespace)
        {
            preview.platform_namespaces.insert(namespace.into());
        }
        let rules = refusing_rules(next_pods(self.new_chain, visit, visit.context)?);
        // The old groups are asked either way, so that their errors can be compared with those of the new ones.
        if rules.is_empty() && !self.has_groups {
            return Ok(());
        }
        let old_context = Context { config: self.old_config, ..*visit.context };
        let was_admitted = refusing_rules(next_pods(self.old_chain, visit, &old_context)?).is_empty();
        if was_admitted && !rules.is_empty() {
            let ObjectResult { namespace, kind, name, .. } = visit.result;
            let impact = preview.namespaces.entry(namespace.clone()).or_default();
            let stranded = impact.stranded.entry(format!("{kind} {name}")).or_default();
            stranded.running_pods += usize::from(object.kind == Kind::Pod);
            stranded.rules.extend(rules);
            preview.has_new_impact = true;
        }
        Ok(())
    }

    fn is_newly_denied_or_mutated(&self, visit: &Visit) -> ViewResult<bool> {
        let result = visit.result;
        if result.verdict != Verdict::Denied && !result.is_mutated() && !self.has_groups {
            return Ok(false);
        }
        let request = Request::new(visit.object, None, visit.object.metadata.namespace, visit.user, Origin::Stored);
        let before = self.old_chain.predict(&request, &Context { config: self.old_config, ..*visit.context })?;
        let was_denied_by = |rule: &str| before.findings_with(Action::Deny).any(|old| old.rule.name() == rule);
        let mut denials = result.findings.iter().filter(|finding| finding.action == Action::Deny);
        Ok(denials.any(|finding| !was_denied_by(finding.rule.name()))
            || result.mutations.iter().any(|mutation| !before.mutations.contains(mutation)))
    }
}

/// Whether it is a Pod that may need a replacement, or a workload that may need Pods.
pub(crate) fn makes_more_pods(object: &Object) -> bool {
    object.kind.runs_pods() && !is_finished(object) && !is_terminating(object)
}

/// What becomes of the Pod that would replace a stored one, or of all that a workload would make from its template.
pub(crate) fn next_pods<'a>(chain: Chain, visit: &Visit<'_, 'a>, context: &Context<'a>) -> ViewResult<Admission<'a>> {
    let stored = visit.object;
    if stored.kind == Kind::Pod {
        admit_replacement(chain, stored, context)
    } else {
        let workload = Request::new(stored, None, stored.metadata.namespace, visit.user, Origin::Stored);
        chain.predict_creations(&workload, context)
    }
}

/// A policy that could not be evaluated from here says nothing about what the cluster does.
pub(crate) fn refusing_rules(admission: Admission) -> BTreeSet<ReportedRule> {
    let refusals = admission.findings_with(Action::Deny).filter(|finding| !finding.is_error());
    refusals.map(|finding| finding.rule.clone().into()).collect()
}

/// Each as `Deployment shop/web`. They only add a hint, so the preview goes on where they cannot be listed.
async fn autoscaled_workloads(cluster: &Cluster) -> HashSet<String> {
    let autoscalers = cluster.list(&types::AUTOSCALER.at("", ""), ListOptions::default()).await;
    let mut workloads = HashSet::new();
    for autoscaler in autoscalers.unwrap_or_default() {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let namespace = text(&autoscaler["metadata"]["namespace"]);
        workloads.insert(format!("{} {namespace}/{}", text(&target["kind"]), text(&target["name"])));
    }
    workloads
}
