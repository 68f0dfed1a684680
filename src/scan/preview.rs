//! What a new configuration would do to a cluster's workloads.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::live::LiveScan;
use super::pods::{is_running_pod, replacement_findings};
use super::{Extras, Purpose, Selector};
use crate::cluster::{ApiError, Cluster, Selection, Tolerate, text, types};
use crate::config::{Policy, Spec};
use crate::engine::{Context, Verdict};
use crate::model::finding::Action;
use crate::model::object::Object;
use crate::model::rule::Rule;
use crate::report::ObjectResult;
use crate::source::Remark;

#[derive(Default)]
pub struct Preview {
    /// Only those that are affected. Cluster-scoped objects are under "".
    pub namespaces: BTreeMap<String, Impact>,
    pub errors: Vec<Remark>,
}

#[derive(Default)]
pub struct Impact {
    pub objects: Vec<Affected>,
    /// By workload: the running Pods that could not be replaced, and the rules that would refuse them.
    pub stranded: BTreeMap<String, (usize, BTreeSet<Rule>)>,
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

    pub fn stranded_pods(&self) -> usize {
        self.stranded.values().map(|(pods, _)| pods).sum()
    }
}

impl Preview {
    /// A Pod that `previous` had stranded already is not this change's doing.
    pub async fn of(
        cluster: &Cluster,
        policy: &Policy,
        previous: Option<&Policy>,
        starts_standing_in: bool,
        on_page: &dyn Fn(usize, usize),
    ) -> anyhow::Result<Self> {
        let mut preview = Self::default();
        let uninstalled = Policy::new(Spec { suspended: true, ..Spec::default() })?;
        let mut on_pod = |pod: &Object, workload: &ObjectResult, context: Context| {
            if !is_running_pod(pod) {
                return;
            }
            let refusals = |context: Context| -> BTreeSet<Rule> {
                replacement_findings(pod, context)
                    .iter()
                    .filter(|it| it.action == Action::Deny)
                    .map(|it| it.rule)
                    .collect()
            };
            let rules = refusals(context);
            let is_leaving = !pod.node.get("metadata").get("deletionTimestamp").is_null();
            if !rules.is_empty()
                && !is_leaving
                && refusals(Context { policy: previous.unwrap_or(&uninstalled), ..context }).is_empty()
            {
                let impact = preview.namespaces.entry(workload.namespace.clone()).or_default();
                let (pods, all_rules) =
                    impact.stranded.entry(format!("{} {}", workload.kind, workload.name)).or_default();
                *pods += 1;
                all_rules.extend(rules);
            }
        };
        let scan = LiveScan {
            cluster,
            policy,
            selector: Selector::default(),
            groups: None,
            purpose: Purpose::Check,
            extras: Extras::default(),
            starts_standing_in,
        };
        let mut report = scan.run(on_page, &mut on_pod).await?;
        // What namespace labels refuse is not this change's doing either.
        for result in
            report.results.iter_mut().filter(|_| !starts_standing_in && !policy.changes_admission_defaults(previous))
        {
            result.retain(|finding| finding.rule != Rule::Admission.into());
        }
        let autoscaled = autoscaled(cluster).await?;
        for result in
            report.results.into_iter().filter(|result| result.verdict < Verdict::Allowed || result.is_mutated())
        {
            let is_resized = result.notices.iter().any(|notice| notice.rule == Rule::ResourceRequests);
            let is_autoscaled =
                is_resized && autoscaled.contains(&[&result.namespace, &result.kind, &result.name].map(String::clone));
            preview
                .namespaces
                .entry(result.namespace.clone())
                .or_default()
                .objects
                .push(Affected { result, is_autoscaled });
        }
        Ok(Self { errors: report.errors, ..preview })
    }

    pub fn stranded_pods(&self) -> usize {
        self.namespaces.values().map(Impact::stranded_pods).sum()
    }
}

/// Namespace, kind and name.
async fn autoscaled(cluster: &Cluster) -> Result<HashSet<[String; 3]>, ApiError> {
    let autoscalers =
        cluster.list(&types::AUTOSCALER.at("", ""), Selection::default()).await.tolerate(&[ApiError::FORBIDDEN])?;
    let target = |autoscaler: &serde_json::Value| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        [&autoscaler["metadata"]["namespace"], &target["kind"], &target["name"]].map(|value| text(value).to_owned())
    };
    Ok(autoscalers.iter().flatten().map(target).collect())
}
