//! Fills in missing CPU and memory, and raises values below the minimum.

use std::fmt::Write;

use model::edit::Edit;
use model::limit_range::Sizing;
use model::node::Node;
use model::object::Object;
use model::pod::{Amounts, ComputeResource, Pod, PodContainer, Resources};
use model::quantity::Quantity;

use super::budget::Budget;
use super::injected_limits::InjectedLimits;
use super::sizing::{ContainerSizing, Plan, Sizer};
use crate::{MutatorOutput, RuleInput};

pub fn mutate<'a>(input: &RuleInput<'_, 'a>, output: &mut MutatorOutput<'_, 'a>) {
    let Some(pod) = input.object.pod() else { return };
    if pod.spec.resources.requests != Amounts::default() || pod.spec.resources.limits != Amounts::default() {
        return;
    }
    let containers: Vec<PodContainer> = pod.app_and_init_containers().collect();
    let mutable: Vec<bool> = containers.iter().map(|container| !output.is_exempt(*container)).collect();
    if !mutable.contains(&true) {
        return;
    }
    let recorded = InjectedLimits::read(input.object);
    let mut record = InjectedLimits::default();
    let [cpu, memory] = ComputeResource::ALL.map(|resource| {
        let mut as_written = Vec::with_capacity(containers.len());
        for (&container, &is_mutable) in containers.iter().zip(&mutable) {
            let written = written_sizing(&container, is_mutable, resource, &recorded);
            as_written.push(ContainerSizing { container, written, is_mutable });
        }
        let (sizer, budget) = sizer(input, pod, resource);
        let Plan { sizes: plan, is_cut } = sizer.plan(&as_written);
        if is_cut {
            output.announce(format!(
                "Kept {} below the usual minimum or default, because {}",
                resource.name(),
                budget.reason()
            ));
        }
        for (container, size) in containers.iter().zip(&plan) {
            let written = container.resources.limits.get(resource);
            let was_injected = written == size.limit && written == recorded.get(container.name, resource);
            if let Some(limit) = size.limit
                && (written.is_none() || was_injected)
            {
                record.record(container.name, resource, limit);
            }
        }
        plan
    });

    // The containers of a stored Pod or Job cannot change. `kubectl replace` may still need their values put back.
    let is_immutable = input.object.kind.is_immutable();
    let stored: Option<Vec<PodContainer>> = match input.old.and_then(Object::pod) {
        Some(old) if is_immutable => Some(old.app_and_init_containers().collect()),
        _ => None,
    };
    for (index, container) in containers.iter().enumerate() {
        let sizes = [cpu[index], memory[index]];
        match stored.as_ref().map(|stored| stored.get(index)) {
            None => resize(container, sizes, None, output),
            Some(Some(stored)) if stored.name == container.name => {
                resize(container, sizes, Some(&stored.resources), output);
            }
            Some(_) => {}
        }
    }
    // A Pod or a Job never gets a later request.
    if !is_immutable && record != recorded {
        output.edit(record.into_edit(output.arena));
    }
}

fn sizer(input: &RuleInput, pod: &Pod, resource: ComputeResource) -> (Sizer, Budget) {
    let state = input.environment.cluster_state();
    let step = if resource == ComputeResource::Cpu { Quantity::millis(1) } else { Quantity::mebibytes(1) };
    let budget = Budget::of(input, pod, resource, step, &state);
    let sizer = Sizer {
        default: input.config.default_amount(resource),
        minimum: input.config.minimum(resource),
        step,
        copies_lone_limit: resource == ComputeResource::Cpu,
        limits: state.limits_for(input.namespace, resource),
        budget: budget.most,
    };
    (sizer, budget)
}

/// A limit that was injected earlier counts as unwritten once the author has raised the request above it.
fn written_sizing(
    container: &PodContainer,
    is_mutable: bool,
    resource: ComputeResource,
    recorded: &InjectedLimits,
) -> Sizing {
    let request = container.resources.requests.get(resource);
    let limit = container.resources.limits.get(resource);
    let is_outgrown = is_mutable && request > limit && limit == recorded.get(container.name, resource);
    Sizing { request, limit: if is_outgrown { None } else { limit } }
}

/// Where `stored` is given the container is immutable, so a change is made only if it restores the stored value.
fn resize<'a>(
    container: &PodContainer<'_, 'a>,
    sizes: [Sizing; 2],
    stored: Option<&Resources>,
    output: &mut MutatorOutput<'_, 'a>,
) {
    let mut changes = String::new();
    let mut overwrites = false;
    for (field, noun) in [("requests", "request"), ("limits", "limit")] {
        let side = |resources: &Resources| if field == "requests" { resources.requests } else { resources.limits };
        for (resource, size) in ComputeResource::ALL.into_iter().zip(sizes) {
            let written = side(&container.resources).get(resource);
            let wanted = if field == "requests" { size.request } else { size.limit };
            if wanted == written || stored.is_some_and(|stored| side(stored).get(resource) != wanted) {
                continue;
            }
            let text: Option<&str> =
                wanted.map(|amount| bumpalo::format!(in output.arena, "{}", amount).into_bump_str());
            let path = container.path(&["resources", field, resource.name()]);
            output.edit(Edit { path, value: text.map(Node::text) });
            let separator = if changes.is_empty() { "" } else { ", " };
            changes.extend([separator, resource.name(), " ", noun, " ", text.unwrap_or("removed")]);
            if let Some(written) = written {
                _ = write!(changes, " (was {written})");
                overwrites = true;
            }
        }
    }
    if !changes.is_empty() {
        let message = format!("Set resources of container {}: {changes}", container.name);
        if overwrites { output.announce_overwrite(message) } else { output.announce(message) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::INJECTED_LIMITS;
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
            case.run().mutations,
            ["Set resources of container a: cpu request 10m (was 5m), memory request 256Mi, memory limit 256Mi"]
        );
        assert!(Case::new(&pod("resources: {limits: {cpu: 1}}, containers: [{name: a}]")).run().mutations.is_empty());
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
        assert!(Case::new(&with_cpu("50m")).replacing(&with_cpu("60m")).run().mutations.is_empty());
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
