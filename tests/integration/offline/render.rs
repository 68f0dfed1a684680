use serde_json::json;

use crate::support::registry::Registry;
use crate::support::sh;

#[test]
#[ignore = "needs a registry and cosign"]
fn rendered_pods_keep_to_the_nodes_that_can_run_the_image() {
    let registry = Registry::start("127.0.0.1");
    let push = |architecture: &str| {
        let platform = json!({"os": "linux", "architecture": architecture});
        let config =
            registry.push_blob("a", "application/vnd.oci.image.config.v1+json", platform.to_string().as_bytes());
        let manifest =
            json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": []});
        let mut descriptor = registry.push_manifest(&format!("a:{architecture}"), manifest);
        descriptor["platform"] = platform;
        descriptor
    };
    let manifests = ["amd64", "arm64"].map(push);
    registry.push_manifest(
        "a:both",
        json!({"mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests}),
    );
    let render = |tag_and_flags: &str| {
        sh(&format!("kubectl-safeguards render --image {}/a:{tag_and_flags}", registry.host)).ok()
    };

    render("arm64").says("kubernetes.io/arch: arm64").never_says("warning");
    render("both").never_says("kubernetes.io/arch").never_says("warning");
    render("absent").says("warning: cannot read").never_says("kubernetes.io/arch");
    render("absent --architecture amd64").says("kubernetes.io/arch: amd64").never_says("warning");
    render("arm64 --architecture any").never_says("kubernetes.io/arch");
}
