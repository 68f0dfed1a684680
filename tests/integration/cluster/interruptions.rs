//! Commands that are cut short or overtaken, and a cluster that stores very large objects.

use serde_json::json;

use crate::support::cluster::{Cluster, stored_spec};
use crate::support::objects::{Spoil, job};
use crate::support::{eventually, kubectl, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn an_unfinished_create_is_not_called_done() {
    let _cluster = Cluster::disposable();
    kubectl("annotate deploymentsafeguards default kubectl-safeguards.dev/operation=Creating").ok();
    safeguards("show").exits(2).says("`create` has not finished").never_says("Succeeded");
    safeguards("wait --created --timeout 1").exits(2).says("`create` has not finished");
    safeguards("create --level Enforce --failure-policy Fail").ok();
    safeguards("show").ok().says("Succeeded");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_update_that_a_suspension_overtakes_says_so() {
    let _cluster = Cluster::disposable();
    // Without this right the webhook cannot confirm a change, so the update keeps waiting.
    let rules = kubectl("get clusterrole kubectl-safeguards -o json").ok().json()["rules"].take();
    let index = rules.as_array().unwrap().iter().position(|rule| rule["resources"][0] == "deploymentsafeguards/status");
    let removal = json!([{"op": "remove", "path": format!("/rules/{}", index.unwrap())}]);
    kubectl(&format!("patch clusterrole kubectl-safeguards --type json -p '{removal}'")).ok();
    let update = std::thread::spawn(|| safeguards("update --level Enforce"));
    eventually("the stored change", || stored_spec()["level"] == "Enforce");
    safeguards("update --suspend --no-wait").ok();
    update.join().unwrap().exits(2).says("somebody else has suspended the safeguards").never_says("firewall");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_webhooks_namespace_cannot_be_deleted_from_under_it() {
    let _cluster = Cluster::installed();
    kubectl("delete namespace safeguards-system --dry-run=server").exits(1).says("Run `kubectl safeguards delete`");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_page_that_is_too_large_is_listed_again_in_smaller_ones() {
    let cluster = Cluster::installed();
    let shop = cluster.namespace("shop");
    // The API server writes `<` as six bytes.
    let template =
        job("a").with_container(json!({"env": [{"name": "A", "value": "<".repeat(500_000)}]}))["spec"].take();
    let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": template}});
    for index in 0..8 {
        let metadata = json!({"name": format!("large-{index}")});
        shop.send(
            "create -o name",
            &json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}),
        )
        .ok();
    }
    let results = safeguards(&format!("dry-run --live cronjobs -n {shop} -o json")).ok().results();
    let names: Vec<&str> = results.iter().map(|result| result["name"].as_str().unwrap()).collect();
    assert_eq!(names, (0..8).map(|index| format!("large-{index}")).collect::<Vec<String>>());
}
