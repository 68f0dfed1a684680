//! What earlier releases stored. `tests/soak/run upgrade` upgrades a real installation that has these objects.

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::groups::await_reason;
use crate::support::objects::{Spoil, deployment, pod};
use crate::support::{kubectl, safeguards};

#[test]
#[ignore = "needs the test cluster"]
fn the_objects_of_the_first_release_open_whole_and_are_enforced() {
    let cluster = Cluster::installed();
    let [shop, logging] = ["shop", "logging"].map(|name| cluster.namespace_named(name));
    let files = "-f tests/stored/0.1.0";
    let fixtures = kubectl(&format!("patch --local --type merge -p {{}} -o json {files}")).ok().objects();
    kubectl(&format!("apply {files}")).ok();
    safeguards("wait --updated --timeout 60").ok();
    for group in fixtures.iter().filter(|object| object["kind"] != "DeploymentSafeguards") {
        await_reason(group, "Active");
    }
    // An update reads the configuration and writes it back.
    cluster.update("--suspend");
    cluster.update("--resume");
    let stored = kubectl(&format!("get -o json {files}")).ok().objects();
    assert_eq!(stored.len(), 3);
    for (stored, fixture) in stored.iter().zip(&fixtures) {
        assert_eq!(stored["spec"].clone().with(json!({"suspended": null})), fixture["spec"]);
        if stored["kind"] != "DeploymentSafeguards" {
            await_reason(stored, "Active");
        }
    }

    let collector = pod("fluent-bit").with_pod(json!({"volumes": [{"name": "logs", "hostPath": {"path": "/"}}]}));
    logging.try_create(&collector).ok();
    shop.try_create(&collector).denied("pss-host-path");
    shop.try_create(&deployment("a")).exits(1).says("Every workload needs a team label");
    shop.try_create(&pod("a").with(json!({"metadata": {"labels": {"debug": "on"}}}))).exits(1).says("No debugging");
    kubectl("delete namespace shop logging --timeout 120s").ok();
}
