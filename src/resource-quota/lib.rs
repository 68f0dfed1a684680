//! Kubernetes' ResourceQuota admission, for Pods. The safeguards' mutator asks it how much room there is.
//!
//! A quota counts all of a workload's Pods together, so this judges the workload and not one Pod made from it.

use admission::cluster_state::ClusterState;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use admission::{Admission, Attributes, Context, Operation, Origin, Policy, Request, example_pod};
use model::kind::Kind;
use model::limit_range::{ResourceLimits, Sizing};
use model::object::Object;
use model::pod::{ComputeResource, Pod};
use model::quantity::Quantity;
use model::resource_quota::Counted;

pub static RULE: Rule = Rule {
    name: "resource-quota",
    category: Category::Plugin("Resource limits"),
    severity: Severity::Low,
    targets: &[Target::Workloads],
    summary: "Pods fit into their namespace's ResourceQuotas",
    reason: "Kubernetes accepts a workload whose Pods a quota will refuse, so the rollout stalls with no error. dry-run \
             predicts that for each workload by itself, from the quotas among the files or in the cluster. The examples \
             assume a quota of 1Gi for limits.memory.",
    remedy: "Lower the replicas or their resources, set those that the message names, or raise the quota.",
    bad: example_pod!("\n      resources: {limits: {memory: 2Gi}}"),
    good: example_pod!("\n      resources: {limits: {memory: 1Gi}}"),
};

/// One key of one quota, as it stands for a workload.
pub struct Allowance<'s> {
    pub quota: &'s str,
    pub key: &'s str,
    pub counted: Counted<'s>,
    pub hard: Quantity,
    /// What the Pods of other workloads take.
    pub used_by_others: Quantity,
    /// What the stored version's Pods take.
    pub used_by_old: Quantity,
}

impl Allowance<'_> {
    pub fn room(&self) -> Quantity {
        self.hard.minus(self.used_by_others)
    }
}

/// The keys that count `pod`, whose workload replaces `old`.
pub fn allowances<'s>(
    state: &'s ClusterState,
    namespace: &str,
    pod: &Pod,
    is_best_effort: bool,
    old: Option<&Object>,
) -> Vec<Allowance<'s>> {
    let no_limits = ResourceLimits::default();
    let limits = state.limits(namespace).unwrap_or(&no_limits);
    let mut allowances = Vec::new();
    for (name, quota) in state.quotas(namespace).into_iter().flatten().filter(|(_, it)| it.covers(pod, is_best_effort))
    {
        for (key, hard) in &quota.hard {
            let Some(counted) = Counted::by(key) else { continue };
            let used = quota.used.get(key).copied().unwrap_or_default();
            // An idle CronJob holds nothing that its next Job could take over.
            let running = old.filter(|old| old.kind != Kind::CronJob);
            let used_by_old = running.map(|old| total(old, counted, limits, state)).unwrap_or_default().min(used);
            allowances.push(Allowance {
                quota: name,
                key,
                counted,
                hard: *hard,
                used_by_others: used.minus(used_by_old),
                used_by_old,
            });
        }
    }
    allowances
}

fn total(workload: &Object, counted: Counted, limits: &ResourceLimits, state: &ClusterState) -> Quantity {
    let of_pod = workload.pod().map(|pod| counted.of_pod(pod, limits)).unwrap_or_default();
    of_pod.times(Quantity::whole(workload.pod_count(state.node_count())))
}

pub struct ResourceQuotas;

impl Policy for ResourceQuotas {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        let makes_pods = match attributes.origin {
            Origin::Manifest if attributes.operation == Operation::Create => attributes.kind.runs_pods(),
            Origin::Manifest | Origin::Stored => attributes.kind.makes_pods() && !attributes.kind.is_immutable(),
            Origin::Review | Origin::Replacement | Origin::Template { .. } => false,
        };
        makes_pods && context.environment.cluster_state().quotas(attributes.namespace).is_some()
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let Some(pod) = request.object.pod() else { return };
        let state = context.environment.cluster_state();
        let no_limits = ResourceLimits::default();
        let limits = state.limits(request.namespace).unwrap_or(&no_limits);
        let sizings = ComputeResource::ALL.map(|it| limits.get(it.name()).pod_with_defaults(pod, it.name()));
        let is_best_effort = sizings == [Sizing::default(); 2];

        // Like Kubernetes, this names only the first quota that refuses.
        let refusal = allowances(&state, request.namespace, pod, is_best_effort, request.old).iter().find_map(|allowance| {
            let Allowance { quota, key, hard, used_by_others, .. } = allowance;
            let unspecified = containers_without(allowance.counted, pod, limits);
            if !unspecified.is_empty() {
                return Some(format!("failed quota: {quota}: must specify {key} for: {}", unspecified.join(",")));
            }
            let requested = total(request.object, allowance.counted, limits, &state);
            // A stored workload's Pods are counted already, and so are those that an update only replaces.
            let is_growing = request.origin != Origin::Stored && requested > allowance.used_by_old;
            (is_growing && requested > allowance.room()).then(|| {
                format!("exceeded quota: {quota}, requested: {key}={requested}, used: {key}={used_by_others}, limited: {key}={hard}")
            })
        });
        let Some(message) = refusal else { return };
        let mut finding = Finding::new(&RULE, pod.path(&["spec", "containers"]), message);
        if request.kind != Kind::Pod {
            finding.message += " (in its Pods)";
            finding.made_kind = Some("Pod");
        }
        admission.findings.push(finding);
    }
}

/// A quota on CPU or memory demands a value from every container, unless the Pod has one for them all.
fn containers_without<'a>(counted: Counted, pod: &Pod<'a>, limits: &ResourceLimits) -> Vec<&'a str> {
    let (Counted::Requests(resource @ ("cpu" | "memory")) | Counted::Limits(resource @ ("cpu" | "memory"))) = counted
    else {
        return Vec::new();
    };
    if !pod.spec_node.get("resources").entries().is_empty() {
        return Vec::new();
    }
    let mut names = Vec::new();
    for container in pod.app_and_init_containers() {
        let sizing = limits.get(resource).with_defaults(Sizing::written_in(container.node(), resource));
        let value = if counted == Counted::Limits(resource) { sizing.limit } else { sizing.request };
        if value.is_none() {
            names.push(container.name);
        }
    }
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use admission::config::Configuration;
    use admission::{Chain, Snapshot, UserInfo};
    use bumpalo::Bump;

    use super::*;

    fn deployment(replicas: u32, cpu: &str) -> String {
        let container = format!("{{name: a, resources: {{requests: {{cpu: {cpu}}}}}}}");
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, spec: {{replicas: {replicas}, template: {{spec: {{containers: [{container}]}}}}}}}}"
        )
    }

    fn predict(quota: &str, manifest: &str, old: Option<&str>) -> Vec<String> {
        let (arena, config) = (Bump::new(), Configuration::new(Default::default(), &[]).unwrap());
        let read =
            |text: &str| Object::read(model::yaml::parse(&arena, arena.alloc_str(text), 0).unwrap().root, &[]).unwrap();
        let mut state = ClusterState::default();
        state.add("shop", &read(&format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, {quota}}}")));
        let (cluster, object, old) = (Snapshot::new(state), read(manifest), old.map(read));
        let request = Request::new(&object, old.as_ref(), "shop", UserInfo::default(), Origin::Manifest);
        let admission = Chain(&[&ResourceQuotas]).predict(&request, &Context::new(&config, &cluster, &arena)).unwrap();
        admission.findings.into_iter().map(|finding| finding.message).collect()
    }

    #[test]
    fn all_replicas_must_fit_beside_what_others_use() {
        let quota = "spec: {hard: {cpu: 1}}, status: {used: {cpu: 700m}}";
        assert!(predict(quota, &deployment(3, "100m"), None).is_empty());
        assert_eq!(
            predict(quota, &deployment(4, "100m"), None),
            ["exceeded quota: q, requested: cpu=400m, used: cpu=700m, limited: cpu=1 (in its Pods)"]
        );
        assert!(predict(quota, &deployment(4, "100m"), Some(&deployment(1, "100m"))).is_empty());
    }

    #[test]
    fn a_counted_resource_must_be_set_and_scopes_hold() {
        let quota = "spec: {hard: {limits.memory: 1Gi}}";
        assert_eq!(
            predict(quota, &deployment(1, "1"), None),
            ["failed quota: q: must specify limits.memory for: a (in its Pods)"]
        );
        assert!(predict(quota, RULE.good, None).is_empty());
        assert_eq!(predict(quota, RULE.bad, None).len(), 1);
        assert!(predict("spec: {hard: {pods: 0}, scopes: [BestEffort]}", RULE.good, None).is_empty());
        assert_eq!(predict("spec: {hard: {pods: 0}, scopes: [NotTerminating]}", RULE.good, None).len(), 1);
    }
}
