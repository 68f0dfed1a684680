//! Kubeconfigs and environments that kubectl accepts.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::Spoil;
use crate::support::{Folder, Run, kubectl, variable};

/// The cluster's own kubeconfig, with a change to its one cluster and another user.
fn kubeconfig(folder: &Folder, cluster: Value, user: Option<Value>) -> String {
    let mut config = kubectl("config view --raw -o json").ok().json();
    config["clusters"][0]["cluster"] = config["clusters"][0]["cluster"].take().with(cluster);
    if let Some(user) = user {
        config["users"][0]["user"] = user;
    }
    folder.write("config.json", config.to_string())
}

#[track_caller]
fn works_as_in_kubectl(folder: &Folder, variables: &str) -> Run {
    folder.sh(&format!("{variables} kubectl get --raw /api")).ok();
    folder.sh(&format!("rm -f runs && {variables} kubectl-safeguards show")).ok().says("2 of 2 ready")
}

fn issue_certificate(folder: &Folder) {
    let ca = format!("{}/ca", variable("CLUSTER_DIR"));
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout old.key";
    let request = format!("openssl req -new {key} -subj /O=system:masters/CN=old");
    folder.sh(&format!("{request} | openssl x509 -req -CA {ca}.crt -CAkey {ca}.key -set_serial 7 -out old.crt")).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn proxies_contexts_and_old_certificates_work_as_in_kubectl() {
    let (_cluster, folder) = (Cluster::installed(), Folder::new());
    folder.write("first.yaml", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n");
    works_as_in_kubectl(&folder, "KUBECONFIG=first.yaml:$KUBECONFIG");

    // Nothing listens there, in the cluster's own network.
    let proxy = "HTTPS_PROXY=http://127.0.0.1:1 no_proxy=";
    works_as_in_kubectl(&folder, &format!("{proxy} NO_PROXY="));
    let remote = kubeconfig(&folder, json!({"server": "https://10.88.0.1:6443"}), None);
    works_as_in_kubectl(&folder, &format!("KUBECONFIG={remote} {proxy} NO_PROXY=a.example,10.88.0.0/16,"));
    let through_proxy = format!("KUBECONFIG={remote} {proxy} NO_PROXY=a.example,");
    folder.sh(&format!("{through_proxy} kubectl-safeguards show")).exits(2).says("cannot reach the cluster");

    issue_certificate(&folder);
    folder.sh("openssl x509 -in old.crt -text").ok().says("Version: 1 ");
    let old = kubeconfig(&folder, json!({}), Some(json!({"client-certificate": "old.crt", "client-key": "old.key"})));
    works_as_in_kubectl(&folder, &format!("KUBECONFIG={old}"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_credential_plugin_runs_once_and_its_output_is_never_printed() {
    let (cluster, folder) = (Cluster::installed(), Folder::new());
    let version = "client.authentication.k8s.io/v1";
    let with_plugin = |status: Value, ending: &str| {
        folder.write("answer", json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string());
        let script = format!("echo \"$NAME\" >>runs; cat answer; {ending}");
        let plugin = json!({"apiVersion": version, "command": "sh", "args": ["-c", script],
            "env": [{"name": "NAME", "value": "ran"}], "interactiveMode": "IfAvailable"});
        format!("KUBECONFIG={}", kubeconfig(&folder, json!({}), Some(json!({"exec": plugin, "token": ""}))))
    };
    let shop = cluster.namespace("shop");
    kubectl(&format!("create clusterrolebinding {shop} --clusterrole view --serviceaccount {shop}:default")).ok();
    let token = shop.kubectl("create token default").ok().out;
    issue_certificate(&folder);
    let certificate = json!({"clientCertificateData": folder.read("old.crt"), "clientKeyData": folder.read("old.key")});
    for status in [
        json!({"token": token.trim(), "clientKeyData": null, "expirationTimestamp": "2099-01-01T00:00:00Z"}),
        certificate,
    ] {
        works_as_in_kubectl(&folder, &with_plugin(status, ""));
        assert_eq!(folder.read("runs"), "ran\n");
    }
    let expired = with_plugin(json!({"token": token.trim(), "expirationTimestamp": "2020-01-01T00:00:00Z"}), "");
    folder.sh(&format!("rm runs && {expired} kubectl-safeguards show")).ok();
    assert!(folder.read("runs").lines().count() > 1);
    kubectl(&format!("delete clusterrolebinding {shop}")).ok();

    for (ending, cause) in [("exit 3", "failed (exit status: 3)"), ("echo '} {'", "did not print an ExecCredential")] {
        let variables = with_plugin(json!({"token": "hunter2"}), ending);
        let run = folder.sh(&format!("{variables} kubectl-safeguards show")).exits(2);
        run.says(&format!("the credential plugin sh {cause}")).never_says("hunter2");
    }
}
