//! Kubernetes' LimitRanger, which fills a namespace's default requests and limits into a Pod and checks its bounds.
//!
//! The API server runs it before any webhook, so the commands must too.

use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use admission::{Admission, Attributes, Context, Mutation, Operation, Origin, Policy, Request, example_pod};
use model::edit::Edit;
use model::kind::{BuiltInKind, Kind};
use model::limit_range::{Bounds, BrokenBound, ResourceLimits, Sizing, pod_total};
use model::node::Node;
use model::path::FieldPath;
use model::pod::{ContainerType, Pod, PodContainer};

pub static RULE: Rule = Rule {
    name: "limit-range",
    category: Category::Plugin("Resource limits"),
    severity: Severity::Low,
    targets: &[
        Target::Workloads,
        Target::Untyped(BuiltInKind::untyped("", "PersistentVolumeClaim", "persistentvolumeclaims", true)),
    ],
    summary: "Pods and claims stay within their namespace's LimitRanges",
    reason: "Kubernetes accepts a workload whose Pods a LimitRange will refuse, so the rollout stalls with no error. \
             dry-run predicts that from the LimitRanges among the files or in the cluster. The examples assume a \
             maximum of 1Gi of memory for each container.",
    remedy: "Change the requests and limits that the message names, or the namespace's LimitRange.",
    bad: example_pod!("\n      resources: {limits: {memory: 2Gi}}"),
    good: example_pod!("\n      resources: {limits: {memory: 1Gi}}"),
};

/// Where Kubernetes records the defaults that it gave a Pod.
const ANNOTATION: &str = "kubernetes.io/limit-ranger";

pub struct LimitRanger;

impl Policy for LimitRanger {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        // A Pod's containers cannot change, so Kubernetes looks at it only when it is created.
        let is_new_pod = attributes.kind == Kind::Pod && attributes.operation == Operation::Create;
        let is_claim = attributes.kind_name == "PersistentVolumeClaim" && attributes.api_version == "v1";
        (is_new_pod || is_claim) && context.environment.cluster_state().limits(attributes.namespace).is_some()
    }

    fn mutate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let state = context.environment.cluster_state();
        let (Some(pod), Some(all_limits)) = (request.object.pod(), state.limits(request.namespace)) else { return };
        let mut records = Vec::new();
        // Kubernetes takes the init containers last.
        let mut containers: Vec<PodContainer> = pod.containers_with_resources().collect();
        containers.sort_by_key(|container| container.container_type == ContainerType::Init);
        for container in containers {
            let mut changes = Vec::new();
            for (field, noun) in [("requests", "request"), ("limits", "limit")] {
                let side = |sizing: Sizing| if field == "requests" { sizing.request } else { sizing.limit };
                let mut resources = Vec::new();
                for (resource, limits) in &all_limits.0 {
                    let written = side(Sizing::written_in(container.node(), resource));
                    let (None, Some(default)) = (written, side(limits.defaults)) else { continue };
                    let path = container.path(&["resources", field, context.arena.alloc_str(resource)]);
                    admission.edits.push(Edit::set(path, Node::text(context.arena.alloc_str(&default.to_string()))));
                    changes.push(format!("{resource} {noun} {default}"));
                    resources.push(resource.as_str());
                }
                if !resources.is_empty() {
                    let adjective = container.container_type.adjective();
                    records.push(format!(
                        "{} {noun} for {adjective}container {}",
                        resources.join(", "),
                        container.name
                    ));
                }
            }
            if !changes.is_empty() {
                let message =
                    format!("A LimitRange sets resources of container {}: {}", container.name, changes.join(", "));
                admission.mutations.push(Mutation { rule: &RULE, message, overwrites: false });
            }
        }
        if !records.is_empty() {
            let record = context.arena.alloc_str(&format!("LimitRanger plugin set: {}", records.join("; ")));
            admission
                .edits
                .push(Edit::set(FieldPath::of(&["metadata", "annotations", ANNOTATION]), Node::text(record)));
        }
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let state = context.environment.cluster_state();
        let Some(all_limits) = state.limits(request.namespace) else { return };
        let mut violations = Vec::new();
        match request.object.pod() {
            Some(pod) => check_pod(pod, all_limits, &mut violations),
            // A bound claim is never created again, so a later LimitRange cannot hurt it.
            None if request.origin == Origin::Stored => {}
            None => check_claim(request.object.node, all_limits, &mut violations),
        }
        // Kubernetes refuses an object once, with every reason.
        if let Some(first) = violations.first() {
            let messages: Vec<&str> = violations.iter().map(|violation| violation.message.as_str()).collect();
            let finding = Finding::new(&RULE, first.path.clone(), messages.join(", "));
            admission.findings.push(finding.about(request.kind_name));
        }
    }
}

struct Violation<'a> {
    path: FieldPath<'a>,
    message: String,
}

fn check_pod<'a>(pod: &Pod<'a>, all_limits: &ResourceLimits, violations: &mut Vec<Violation<'a>>) {
    for (resource, limits) in &all_limits.0 {
        let of_pod = Sizing::written_in(pod.spec_node, resource);
        let sizing_of = |container: PodContainer| limits.with_defaults(Sizing::written_in(container.node(), resource));
        for container in pod.containers_with_resources() {
            let sizing = sizing_of(container);
            let messages = match (sizing.request, sizing.limit) {
                (Some(request), Some(limit)) if request > limit && sizing.limit == limits.defaults.limit => {
                    vec![format!(
                        "the {resource} request of container {} is {request}, above its default limit of {limit}",
                        container.name
                    )]
                }
                (_, Some(limit)) if of_pod.limit.is_some_and(|of_pod| limit > of_pod) => {
                    vec![format!(
                        "the {resource} limit of container {} is {limit}, above the Pod's own",
                        container.name
                    )]
                }
                _ => broken_bounds(limits.container, sizing, resource, "Container"),
            };
            for message in messages {
                violations.push(Violation { path: container.path(&["resources"]), message });
            }
        }
        let of_containers =
            pod_total(pod.containers_with_resources().map(|container| (container, sizing_of(container))));
        if let (Some(needed), Some(request)) = (of_containers.request, of_pod.request)
            && needed > request
        {
            let message =
                format!("with their defaults the containers request {needed} of {resource}, above the Pod's {request}");
            violations.push(Violation { path: pod.path(&["spec", "resources"]), message });
        }
        let total = limits.pod_with_defaults(pod, resource);
        for message in broken_bounds(limits.pod, total, resource, "Pod") {
            violations.push(Violation { path: pod.path(&["spec", "containers"]), message });
        }
    }
}

fn check_claim(claim: Node, all_limits: &ResourceLimits, violations: &mut Vec<Violation>) {
    for (resource, limits) in &all_limits.0 {
        // Only a claim's request counts, against both bounds.
        let request = Sizing::written_in(claim.get("spec"), resource).request;
        let bounds = Bounds { max_ratio: None, ..limits.claim };
        for message in broken_bounds(bounds, Sizing { request, limit: request }, resource, "PersistentVolumeClaim") {
            let message = message.replace(" limit is ", " request is ");
            violations.push(Violation { path: FieldPath::of(&["spec", "resources"]), message });
        }
    }
}

/// A request can be too small while its limit is too large, and Kubernetes reports both.
fn broken_bounds(bounds: Bounds, sizing: Sizing, resource: &str, limit_type: &str) -> Vec<String> {
    let each = [
        Bounds { min: bounds.min, ..Bounds::default() },
        Bounds { max: bounds.max, ..Bounds::default() },
        Bounds { max_ratio: bounds.max_ratio, ..Bounds::default() },
    ];
    each.into_iter().filter_map(|bound| broken_bound(bound, sizing, resource, limit_type)).collect()
}

/// In Kubernetes' words.
fn broken_bound(bounds: Bounds, sizing: Sizing, resource: &str, limit_type: &str) -> Option<String> {
    let Sizing { request, limit } = sizing;
    Some(match bounds.broken_by(sizing)? {
        BrokenBound::Min(min) => {
            let rule = format!("minimum {resource} usage per {limit_type} is {min}");
            match (request, limit) {
                (None, _) => format!("{rule}.  No request is specified"),
                (Some(request), Some(limit)) if request >= min => format!("{rule}, but limit is {limit}"),
                (Some(request), _) => format!("{rule}, but request is {request}"),
            }
        }
        BrokenBound::Max(max) => {
            let rule = format!("maximum {resource} usage per {limit_type} is {max}");
            match (request, limit) {
                (_, None) => format!("{rule}.  No limit is specified"),
                (Some(request), Some(limit)) if limit <= max => format!("{rule}, but request is {request}"),
                (_, Some(limit)) => format!("{rule}, but limit is {limit}"),
            }
        }
        BrokenBound::MaxRatio(ratio) => {
            let rule = format!("{resource} max limit to request ratio per {limit_type} is {ratio}");
            match (request.filter(|it| it.is_positive()), limit.filter(|it| it.is_positive())) {
                (None, _) => format!("{rule}, but no request is specified or request is 0"),
                (_, None) => format!("{rule}, but no limit is specified or limit is 0"),
                (Some(request), Some(limit)) => format!("{rule}, but provided ratio is {:.6}", limit.ratio_to(request)),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use admission::cluster_state::ClusterState;
    use admission::config::Configuration;
    use admission::{Chain, Snapshot, UserInfo};
    use bumpalo::Bump;
    use model::object::Object;

    use super::*;

    /// The mutations, the annotation and then the findings, for a manifest under one item of a LimitRange.
    fn predict(item: &str, manifest: &str) -> Vec<String> {
        let (arena, config) = (Bump::new(), Configuration::new(Default::default(), &[]).unwrap());
        let read =
            |text: &str| Object::read(model::yaml::parse(&arena, arena.alloc_str(text), 0).unwrap().root, &[]).unwrap();
        let mut state = ClusterState::default();
        state.add("shop", &read(&format!("{{apiVersion: v1, kind: LimitRange, spec: {{limits: [{{{item}}}]}}}}")));
        let (cluster, object) = (Snapshot::new(state), read(manifest));
        let request = Request::new(&object, None, "shop", UserInfo::default(), Origin::Manifest);
        let admission = Chain(&[&LimitRanger]).predict(&request, &Context::new(&config, &cluster, &arena)).unwrap();
        let mut lines: Vec<String> = admission.mutations.into_iter().map(|mutation| mutation.message).collect();
        lines.extend(admission.object.get("metadata").get("annotations").get(ANNOTATION).as_str().map(String::from));
        lines.extend(admission.findings.into_iter().map(|finding| finding.message));
        lines
    }

    #[test]
    fn a_limit_becomes_the_request_before_the_defaults_are_filled_in() {
        let item = "type: Container, max: {memory: 1Gi}, default: {cpu: 1}, defaultRequest: {memory: 1Mi}";
        let mutation = "A LimitRange sets resources of container web: cpu request 1, cpu limit 1";
        let record = "LimitRanger plugin set: cpu request for container web; cpu limit for container web";
        assert_eq!(predict(item, RULE.good), [mutation, record]);
        assert_eq!(
            predict(item, RULE.bad),
            [mutation, record, "maximum memory usage per Container is 1Gi, but limit is 2Gi"]
        );
    }

    #[test]
    fn a_workload_is_denied_for_its_pods_and_its_claims() {
        let set = "{apiVersion: apps/v1, kind: StatefulSet, spec: {
            volumeClaimTemplates: [{spec: {resources: {requests: {storage: 5Gi}}}}],
            template: {spec: {
              initContainers: [{name: s, restartPolicy: Always, resources: {limits: {cpu: 1}}},
                               {name: i, resources: {limits: {cpu: 3}}}],
              containers: [{name: a, resources: {limits: {cpu: 2}}}]}}}}";
        assert_eq!(
            predict("type: Pod, max: {cpu: 3}", set),
            ["maximum cpu usage per Pod is 3, but limit is 4 (in its Pods)"]
        );
        assert_eq!(
            predict("type: PersistentVolumeClaim, max: {storage: 1Gi}", set),
            [
                "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 5Gi (in its PersistentVolumeClaims)"
            ]
        );
        assert!(predict("type: Pod, max: {cpu: 4}", set).is_empty());
    }

    #[test]
    fn every_broken_bound_is_reported() {
        let pod = example_pod!("\n      resources: {requests: {cpu: 10m}, limits: {cpu: 2}}");
        assert_eq!(
            predict("type: Container, min: {cpu: 50m}, max: {cpu: 1}", pod),
            ["minimum cpu usage per Container is 50m, but request is 10m, \
              maximum cpu usage per Container is 1, but limit is 2"]
        );
    }

    #[test]
    fn defaults_can_outgrow_the_pods_own_resources() {
        // The Pod's request is set to that of its containers before the second one gets its default.
        let set = "{apiVersion: apps/v1, kind: DaemonSet, spec: {template: {spec: {resources: {limits: {cpu: 2}},
            containers: [{name: a, resources: {requests: {cpu: 100m}}}, {name: b}]}}}}";
        assert_eq!(
            predict("type: Container, defaultRequest: {cpu: 200m}", set),
            ["with their defaults the containers request 300m of cpu, above the Pod's 100m (in its Pods)"]
        );
        let findings = predict("type: Container, default: {cpu: 3}", set);
        assert!(findings[0].starts_with("the cpu limit of container a is 3, above the Pod's own"), "{findings:?}");
    }
}
