//! Objects on which admission, `dry-run` and `audit` must give one verdict.

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::objects::{Spoil, limit_range, pod};
use crate::support::run::{dry_run, piped, rules_of};
use crate::support::{eventually, kubectl, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn audit_accepts_a_tainted_node_that_admission_accepted() {
    let cluster = Cluster::installed();
    cluster.replace_spec(json!({"level": "Enforce"}));
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "control-plane"},
        "spec": {"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]}});
    let as_kubelet = "--as system:node:control-plane --as-group system:nodes";
    let stored = piped(&format!("kubectl create {as_kubelet} --validate=false -o json -f -"), node.to_string());
    let audit = safeguards("audit -o json");
    kubectl("delete node control-plane").ok();

    assert_eq!(stored.silent().json()["spec"]["taints"][0]["key"], "CriticalAddonsOnly");
    let result = audit.results().into_iter().find(|result| result["name"] == "control-plane").unwrap();
    assert_eq!(result["verdict"], "allowed", "{result}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_limit_ranges_defaults_count_for_a_bare_pod_at_warn() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    let bare = pod("web").bare();
    let predicted = || dry_run(bare.to_string(), &format!("--from-cluster -n {shop} -o json")).ok().results().remove(0);
    assert_eq!(rules_of(&predicted()), ["resource-requests"]);

    let defaults = json!({"type": "Container", "defaultRequest": {"cpu": "200m", "memory": "200Mi"}});
    shop.apply(&limit_range(defaults)).ok();
    eventually("the LimitRange's defaults", || shop.try_create(&bare).out.contains("200Mi"));
    shop.try_create(&bare).silent();
    assert_eq!(predicted()["verdict"], "allowed", "{}", predicted());
}
