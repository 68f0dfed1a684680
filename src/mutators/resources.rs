//! Fills in missing CPU and memory, and raises values below the minimum.

use std::fmt::Write;

use bumpalo::Bump;

use super::injected_limits::InjectedLimits;
use super::sizing::{Sizer, Slot};
use super::{IsEnforced, Mutation, Notice};
use crate::model::edit::Edit;
use crate::model::limit_range::Sizing;
use crate::model::node::Node;
use crate::model::object::Object;
use crate::model::pod::{Amounts, Member, Resource, Resources, Role};
use crate::model::quantity::Quantity;
use crate::model::rule::Rule;
use crate::safeguards::Input;

pub fn mutate<'a>(
    input: &Input<'_, 'a>,
    is_enforced: IsEnforced<'_, 'a>,
    arena: &'a Bump,
    mutation: &mut Mutation<'a>,
) {
    let Some(pod) = input.object.pod() else { return };
    if pod.spec.resources.requests != Amounts::default() || pod.spec.resources.limits != Amounts::default() {
        return;
    }
    let containers: Vec<Member> = pod.lasting_containers().collect();
    let mutable: Vec<bool> =
        containers.iter().map(|member| is_enforced(Rule::ResourceRequests, Some((*member).into()))).collect();
    if !mutable.contains(&true) {
        return;
    }
    let recorded = InjectedLimits::read(input.object);
    let mut record = InjectedLimits::default();
    let plans = Resource::ALL.map(|resource| {
        let slots: Vec<Slot> = containers
            .iter()
            .zip(&mutable)
            .map(|(member, mutable)| slot(member, *mutable, resource, &recorded))
            .collect();
        let plan = sizer(input, resource).plan(&slots);
        for (member, size) in containers.iter().zip(&plan) {
            let written = member.resources.limits.get(resource);
            let is_ours =
                written.is_none() || (written == size.limit && written == recorded.get(member.name, resource));
            if let Some(limit) = size.limit.filter(|_| is_ours) {
                record.record(member.name, resource, limit);
            }
        }
        plan
    });

    let is_immutable = input.object.kind.is_immutable();
    let mut stored = input.old.filter(|_| is_immutable).and_then(Object::pod).map(|pod| pod.lasting_containers());
    for (index, member) in containers.iter().enumerate() {
        let restorable = stored.as_mut().map(Iterator::next);
        if restorable.is_none_or(|stored| stored.is_some_and(|stored| stored.name == member.name)) {
            let stored = restorable.flatten();
            let sizes = [plans[0][index], plans[1][index]];
            resize(member, sizes, stored.as_ref().map(|stored| &stored.resources), arena, mutation);
        }
    }
    // A Pod or a Job never gets a later request.
    if !is_immutable && record != recorded {
        mutation.edits.push(record.into_edit(arena));
    }
}

fn sizer(input: &Input, resource: Resource) -> Sizer {
    Sizer {
        default: input.policy.default_amount(resource),
        minimum: input.policy.minimum(resource),
        step: if resource == Resource::Cpu { Quantity::millis(1) } else { Quantity::mebibytes(1) },
        copies_lone_limit: resource == Resource::Cpu,
        limits: input.facts.limits(input.namespace, resource),
    }
}

fn slot(member: &Member, is_mutable: bool, resource: Resource, recorded: &InjectedLimits) -> Slot {
    let (request, limit) = (member.resources.requests.get(resource), member.resources.limits.get(resource));
    let is_outgrown = is_mutable && request > limit && limit == recorded.get(member.name, resource);
    Slot {
        written: Sizing { request, limit: limit.filter(|_| !is_outgrown) },
        is_mutable,
        runs_alone: member.role == Role::Init && member.restart_policy != "Always",
    }
}

/// Where `stored` is given the container is immutable, so a change is made only if it restores the stored value.
fn resize<'a>(
    member: &Member<'_, 'a>,
    sizes: [Sizing; 2],
    stored: Option<&Resources>,
    arena: &'a Bump,
    mutation: &mut Mutation<'a>,
) {
    let (mut changes, mut overwrites) = (String::new(), false);
    for (field, noun) in [("requests", "request"), ("limits", "limit")] {
        let side = |resources: &Resources| if field == "requests" { resources.requests } else { resources.limits };
        for (resource, size) in Resource::ALL.into_iter().zip(sizes) {
            let written = side(&member.resources).get(resource);
            let wanted = if field == "requests" { size.request } else { size.limit };
            if wanted == written || stored.is_some_and(|stored| side(stored).get(resource) != wanted) {
                continue;
            }
            let text: Option<&str> = wanted.map(|amount| bumpalo::format!(in arena, "{}", amount).into_bump_str());
            let path = member.path(&["resources", field, resource.name()]);
            mutation.edits.push(Edit { path, value: text.map(Node::text) });
            let separator = if changes.is_empty() { "" } else { ", " };
            changes.extend([separator, resource.name(), " ", noun, " ", text.unwrap_or("removed")]);
            if let Some(written) = written {
                _ = write!(changes, " (was {written})");
                overwrites = true;
            }
        }
    }
    if !changes.is_empty() {
        let message = format!("Set resources of container {}: {changes}", member.name);
        mutation.notices.push(Notice { rule: Rule::ResourceRequests, message, overwrites });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::mutators::INJECTED_LIMITS;
    use crate::testing::{Case, deployment, limit_range, pod, yaml};

    fn with_resources(resources: &str) -> String {
        deployment(&format!("containers: [{{name: a, resources: {{{resources}}}}}]"))
    }

    fn resources_of(object: &Value, index: usize) -> Value {
        object["spec"]["template"]["spec"]["containers"][index]["resources"].clone()
    }

    #[test]
    fn every_row_of_the_table() {
        for (written, expected) in [
            ("", "requests: {cpu: 500m, memory: 2048Mi}, limits: {cpu: 500m, memory: 2048Mi}"),
            ("requests: {cpu: 1m, memory: 1Mi}", "requests: {cpu: 100m, memory: 100Mi}"),
            ("limits: {cpu: 1m, memory: 1Mi}", "requests: {cpu: 100m}, limits: {cpu: 100m, memory: 100Mi}"),
            ("requests: {cpu: 4, memory: 8Gi}, limits: {cpu: }", "requests: {cpu: 4, memory: 8Gi}, limits: {cpu: }"),
            ("limits: {cpu: 2, memory: 1G}", "requests: {cpu: '2'}, limits: {cpu: 2, memory: 1G}"),
            (
                "requests: {cpu: 2, memory: 2Gi}, limits: {cpu: 1, memory: 1Gi}",
                "requests: {cpu: '1', memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}",
            ),
            (
                "requests: {cpu: 0.1, memory: 104857600}, limits: {nvidia.com/gpu: 1}",
                "requests: {cpu: 0.1, memory: 104857600}, limits: {nvidia.com/gpu: 1}",
            ),
        ] {
            let stored = Case::new(&with_resources(written)).run().object;
            assert_eq!(resources_of(&stored, 0), yaml(&format!("{{{expected}}}")), "{written}");
        }
    }

    #[test]
    fn each_change_is_announced_and_settings_apply() {
        let case = Case::new(&pod("containers: [{name: a, resources: {requests: {cpu: 5m}}}]"))
            .config("resources: {defaults: {memory: 256Mi}, minimums: {cpu: 10m}}");
        assert_eq!(
            case.run().notices,
            ["Set resources of container a: cpu request 10m (was 5m), memory request 256Mi, memory limit 256Mi"]
        );
        assert!(Case::new(&pod("resources: {limits: {cpu: 1}}, containers: [{name: a}]")).run().notices.is_empty());
    }

    #[test]
    fn a_later_request_removes_only_a_limit_that_is_still_ours() {
        let stored = Case::new(&with_resources("")).run().object;
        let reapply = |resources: Value| {
            let mut sent = stored.clone();
            let container = &mut sent["spec"]["template"]["spec"]["containers"][0];
            json_patch::merge(&mut container["resources"], &resources);
            let result = Case::new(&sent.to_string()).replacing(&stored.to_string()).run().object;
            (resources_of(&result, 0), result["metadata"]["annotations"][INJECTED_LIMITS].clone())
        };
        let only_cpu = json!(r#"{"a":{"cpu":"500m"}}"#);
        assert_eq!(
            reapply(json!({"requests": {"memory": "8Gi"}})),
            (yaml("{requests: {cpu: 500m, memory: 8Gi}, limits: {cpu: 500m}}"), only_cpu.clone())
        );
        assert_eq!(
            reapply(json!({"requests": {"memory": "8Gi"}, "limits": {"memory": "4Gi"}})),
            (yaml("{requests: {cpu: 500m, memory: 4Gi}, limits: {cpu: 500m, memory: 4Gi}}"), only_cpu)
        );
        assert_eq!(reapply(json!({"requests": {"memory": "1Gi"}})).0["limits"]["memory"], "2048Mi");
    }

    #[test]
    fn an_immutable_object_is_only_restored() {
        let with_cpu = |cpu: &str| pod(&format!("containers: [{{name: a, resources: {{requests: {{cpu: {cpu}}}}}}}]"));
        let restored = Case::new(&with_cpu("50m")).replacing(&with_cpu("100m")).run().object;
        assert_eq!(restored["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": "100m"}}));
        assert!(Case::new(&with_cpu("50m")).replacing(&with_cpu("60m")).run().notices.is_empty());
    }

    #[test]
    fn a_limit_range_supplies_defaults_and_bounds() {
        for (limits, written, memory_request, memory_limit) in [
            ("type: Container, max: {memory: 1Gi}", "", json!("1Gi"), json!("1Gi")),
            (
                "type: Container, default: {memory: 64Mi}, defaultRequest: {memory: 32Mi}",
                "",
                json!("32Mi"),
                json!("64Mi"),
            ),
            ("type: Container, min: {memory: 4Gi}", "", json!("4Gi"), json!("4Gi")),
            (
                "type: Container, min: {memory: 128Mi}, maxLimitRequestRatio: {memory: 2}",
                "",
                json!("128Mi"),
                json!("256Mi"),
            ),
            ("type: Container, default: {memory: 64Mi}", "requests: {memory: 8Mi}", json!("64Mi"), Value::Null),
            ("type: Container, max: {memory: 64Mi}", "limits: {memory: 8Mi}", Value::Null, json!("64Mi")),
            ("type: Pod, max: {memory: 1Gi}", "", json!("1024Mi"), json!("1024Mi")),
        ] {
            let resources =
                resources_of(&Case::new(&with_resources(written)).beside(&limit_range(limits)).run().object, 0);
            assert_eq!(
                [&resources["requests"]["memory"], &resources["limits"]["memory"]],
                [&memory_request, &memory_limit],
                "{limits}"
            );
        }
    }

    #[test]
    fn a_pod_maximum_is_shared_among_the_unsized_containers() {
        let workload =
            deployment("containers: [{name: a, resources: {limits: {memory: 600Mi}}}, {name: b}, {name: c}]");
        let stored = Case::new(&workload).beside(&limit_range("type: Pod, max: {memory: 1Gi}")).run().object;
        assert_eq!([1, 2].map(|index| resources_of(&stored, index)["limits"]["memory"].clone()), ["212Mi", "212Mi"]);
    }
}
