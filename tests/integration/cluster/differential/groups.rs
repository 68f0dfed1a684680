//! Random policy groups of native members.

use serde_json::{Value, json};

use super::namespaces::SITES;
use super::some_of;
use crate::support::Random;
use crate::support::groups::{GroupSpoil, group, labelled, native};

/// What is fixed about a group, so that each sort has its share of the cases.
enum Sort {
    Plain,
    Monitored,
    Tenant,
    InEveryNamespace,
}

/// The API group and the resources of each policy group.
const TARGETS: [(&str, &[&str], Sort); 12] = [
    ("", &["pods"], Sort::Plain),
    ("", &["pods"], Sort::Monitored),
    ("", &["pods"], Sort::Tenant),
    ("apps", &["replicasets"], Sort::Plain),
    ("apps", &["deployments", "statefulsets", "daemonsets"], Sort::Plain),
    ("*", &["jobs", "replicationcontrollers"], Sort::InEveryNamespace),
    ("batch", &["*"], Sort::Monitored),
    ("", &["persistentvolumeclaims"], Sort::Plain),
    ("", &["configmaps"], Sort::Tenant),
    ("", &["configmaps", "services"], Sort::Plain),
    ("", &["namespaces"], Sort::Plain),
    ("storage.k8s.io", &["storageclasses"], Sort::Plain),
];

const CONDITIONS: [&str; 7] = [
    "request.userInfo.username != 'alice'",
    "!('platform' in request.userInfo.groups)",
    "!('system:serviceaccounts:kube-system' in request.userInfo.groups)",
    "request.userInfo.username.startsWith('system:')",
    "!has(object.metadata.ownerReferences)",
    "oldObject == null || has(oldObject.metadata.labels)",
    "has(object.metadata.labels) && 'tier' in object.metadata.labels",
];

/// These read what the API server, a LimitRange or a mutator has filled in.
const POD_CONDITIONS: [&str; 5] = [
    "object.spec.containers.exists(c, c.imagePullPolicy == 'IfNotPresent')",
    "object.spec.containers.all(c, has(c.resources.requests) && 'cpu' in c.resources.requests)",
    "object.spec.containers.exists(c, has(c.resources.limits) && 'cpu' in c.resources.limits && c.resources.limits.cpu == '500m')",
    "object.spec.restartPolicy == 'Always'",
    "object.spec.serviceAccountName == 'default'",
];

pub fn groups(random: &mut Random) -> Vec<Value> {
    let mut all = Vec::new();
    for (index, (api_group, resources, sort)) in TARGETS.into_iter().enumerate() {
        let group = random_group(random, &format!("group-{index}"), api_group, resources);
        all.push(match sort {
            Sort::Plain => group,
            Sort::Monitored => group.spec(json!({"mode": "monitor"})),
            Sort::Tenant => {
                let namespace = random.pick(&[SITES[0].name, SITES[2].name]);
                group.spec(json!({"namespaceSelector": null})).for_tenant(namespace)
            }
            Sort::InEveryNamespace => {
                group.spec(json!({"namespaceSelector": {"matchLabels": {"test": "yes", "stage": null}}}))
            }
        });
    }
    all
}

fn random_group(random: &mut Random, name: &str, api_group: &str, resources: &[&str]) -> Value {
    let has_pods = !api_group.is_empty() && api_group != "storage.k8s.io" || resources == ["pods"];
    let mut members = vec![
        labelled("team"),
        native("safe-labels", json!({"constrained_labels": {"team": "^shop$"}})),
        native("safe-annotations", json!({"denied_annotations": ["example.com/debug"]})),
    ];
    if has_pods {
        members.push(native("pod-privileged", json!({})));
        members.push(native("trusted-repos", json!({"tags": {"reject": ["latest"]}})));
        let rules = ["probes", "resource-requests", "allowed-images", "reserved-labels", "pss-host-ports"];
        members.extend(rules.map(|rule| json!({"module": format!("builtin://{rule}")})));
    }
    let expression = random.pick(&["a() && b()", "a() && b() && c()", "a() && (b() || c())", "(!a() || b()) && c()"]);
    let policies = json!({"a": random.pick(&members), "b": random.pick(&members), "c": random.pick(&members)});

    let mut conditions = some_of(random, 8, &CONDITIONS);
    if resources == ["pods"] {
        conditions.extend(some_of(random, 2, &POD_CONDITIONS));
    }
    let named = |(index, expression)| json!({"name": format!("condition-{index}"), "expression": expression});
    let object_selectors = json!([{}, {},
        {"matchExpressions": [{"key": "tier", "operator": "Exists"}]},
        {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["back"]}]},
        {"matchExpressions": [{"key": "pod-template-hash", "operator": "DoesNotExist"}]}]);
    let mut object_selector = random.pick(object_selectors.as_array().unwrap());
    if resources.contains(&"jobs") {
        // The API server adds this label to some Jobs.
        object_selector = json!({"matchExpressions": [{"key": "job-name", "operator": "DoesNotExist"}]});
    }
    let namespace_selectors = [json!({"test": "yes"}), json!({"stage": "live"}), json!({"stage": "test"})];
    let operations = random.pick(&[&["CREATE"][..], &["CREATE", "UPDATE"], &["CREATE", "UPDATE"]]);
    group(name, expression, policies).spec(json!({
        "rules": [{"apiGroups": [api_group], "apiVersions": ["v1"], "resources": resources, "operations": operations}],
        "objectSelector": object_selector,
        "namespaceSelector": {"matchLabels": random.pick(&namespace_selectors)},
        "matchConditions": conditions.into_iter().enumerate().map(named).collect::<Vec<Value>>(),
    }))
}
