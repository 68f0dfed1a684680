//! Managed platforms' restrictions, simulated from their documentation with admission policies and labels.

use serde_json::json;

use crate::support::cluster::{Cluster, create, ours};
use crate::support::objects::{Spoil, deployment, pod};
use crate::support::run::piped;
use crate::support::{eventually, kubectl, safeguards};

/// Runs a command when the test ends, even if it fails.
struct Cleanup(&'static str);

impl Drop for Cleanup {
    fn drop(&mut self) {
        kubectl(self.0);
    }
}

fn forbid(api_group: &str, resources: &[&str], when: &str, message: &str) -> Cleanup {
    let rule = json!({"apiGroups": [api_group], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "platform"}, "spec": spec});
    let validation = json!({"expression": format!("!({when})"), "message": message});
    let policy = object(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
    );
    let binding =
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": "platform", "validationActions": ["Deny"]}));
    piped("kubectl apply -f -", format!("{policy}\n{binding}")).ok();
    Cleanup("delete validatingadmissionpolicybinding,validatingadmissionpolicy platform")
}

#[test]
#[ignore = "needs the test cluster"]
fn aks_automatic_refuses_the_toleration_for_its_system_nodes() {
    let cluster = Cluster::empty();
    let shop = cluster.namespace("shop");
    let when =
        "object.spec.template.spec.?tolerations.orValue([]).exists(it, it.?key.orValue('') == 'CriticalAddonsOnly')";
    let _policy = forbid("apps", &["deployments"], when, "the taint is reserved");
    let tolerating =
        deployment("a").with_pod(json!({"tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}]}));
    eventually("the policy", || shop.try_create(&tolerating).code == 1);
    create("--level Enforce").says("runs without tolerations").says("the taint is reserved");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    cluster.update("--upgrade");
}

#[test]
#[ignore = "needs the test cluster"]
fn gke_autopilot_refuses_a_webhook_for_nodes() {
    let cluster = Cluster::empty();
    let when = "object.?webhooks.orValue([]).exists(webhook, webhook.?rules.orValue([]).exists(rule, \
                rule.resources.exists(it, it.startsWith('nodes') || it in ['*', 'persistentvolumes', 'tokenreviews'])))";
    let kinds = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    let _policy = forbid("admissionregistration.k8s.io", &kinds, when, "webhooks may not intercept nodes");
    create("--level Enforce");
    cluster.namespace("shop").try_create(&pod("a").image("nginx")).denied("latest-tag");
    safeguards("show").ok().says("edits to Nodes are not checked").says("webhooks may not intercept nodes");
    cluster.update("--rule node-edits=Disabled --rule reserved-taints=Disabled --rule reserved-labels=Disabled");
    safeguards("show").ok().never_says("not checked");
}

#[test]
#[ignore = "needs the test cluster"]
fn on_eks_fargate_the_kubelets_port_is_left_free() {
    let cluster = Cluster::empty();
    kubectl("label nodes --all eks.amazonaws.com/compute-type=fargate").ok();
    let label = Cleanup("label nodes --all eks.amazonaws.com/compute-type-");
    create("--level Warn");
    drop(label);
    let pod_spec = || ours().get("deployment safeguards")["spec"]["template"]["spec"].take();
    assert_eq!(pod_spec()["containers"][0]["ports"][0]["containerPort"], 9443);
    cluster.update("--port 8443 --level Enforce");
    assert_eq!(pod_spec()["containers"][0]["ports"][0]["containerPort"], 8443);
    assert!(pod_spec()["hostNetwork"].is_null());
    cluster.namespace("shop").try_create(&pod("a").image("nginx")).denied("latest-tag");
}
