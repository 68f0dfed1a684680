//! The real cluster that `tests/run` starts. It runs one test at a time there, each in a process of its own.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::run::piped;
use super::{Run, eventually, kubectl, sh, variable};

pub const REGISTRATIONS: &str = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
/// Owners come before what they make, so that nothing is made again while these are deleted in order.
const WORKLOADS: &str = "deployments,statefulsets,daemonsets,cronjobs,jobs,replicasets,replicationcontrollers,pods";

/// A file in which one test leaves something for the next on this cluster.
fn note(name: &str) -> PathBuf {
    Path::new(&variable("CLUSTER_DIR")).join(name)
}

/// Building the image takes seconds, so the tests that are not about it share one.
pub fn shared_image() -> String {
    let image = format!("localhost:5000/shared/webhook:{}", model::VERSION);
    if !note("has-image").exists() {
        plugin(&format!("image --push {image}")).ok();
        std::fs::write(note("has-image"), "").unwrap();
    }
    image
}

/// For setting a test up, which need not pay for starting kubectl.
fn plugin(arguments: &str) -> Run {
    sh(&format!("kubectl-safeguards {arguments}"))
}

#[track_caller]
pub fn create(flags: &str) -> Run {
    plugin(&format!("create {flags} --image {}", shared_image())).ok()
}

pub struct Cluster {
    /// Whether the test before has left a default installation.
    has_installation: bool,
    keeps_installation: bool,
    namespaces: RefCell<Vec<String>>,
}

impl Cluster {
    fn take() -> Self {
        variable("SAFEGUARDS_TEST_CLUSTER");
        let has_installation = std::fs::remove_file(note("has-installation")).is_ok();
        // An earlier test's workload would show in this test's previews and audits, even with no Pods.
        let elsewhere = format!("get {WORKLOADS} -A --field-selector metadata.namespace!={} -o name", ours());
        eventually("the removal of earlier tests' workloads", || kubectl(&elsewhere).ok().out.is_empty());
        Self { has_installation, keeps_installation: false, namespaces: RefCell::default() }
    }

    /// With nothing installed, and no other test's namespaces.
    pub fn empty() -> Self {
        let cluster = Self::take();
        plugin("delete --yes").ok();
        kubectl("delete namespaces --selector test --timeout 120s").ok();
        cluster
    }

    /// With a default installation at Warn. The test may change the configuration and nothing else.
    pub fn installed() -> Self {
        let mut cluster = Self::take();
        if cluster.has_installation {
            cluster.replace_spec(json!({"level": "Warn"}));
        } else {
            plugin("delete --yes").ok();
            create("--level Warn");
        }
        cluster.keeps_installation = true;
        cluster
    }

    /// As `installed`, for a test that damages the installation.
    pub fn disposable() -> Self {
        let mut cluster = Self::installed();
        cluster.keeps_installation = false;
        cluster
    }

    /// As `disposable`, for a test that keeps the webhook busy. A development build is slow, and a busy node shares its
    /// CPUs by what Pods request.
    pub fn with_more_cpu() -> Self {
        let cluster = Self::disposable();
        ours().kubectl("set resources deployment safeguards --requests cpu=600m").ok();
        ours().await_rollout("deployment/safeguards");
        eventually("the old Pods to go", || ours().kubectl("get pods -o name").out.lines().count() == 2);
        cluster
    }

    /// Fails if the preview refuses. A test that means to strand Pods passes `--allow-disruption` itself.
    #[track_caller]
    pub fn update(&self, flags: &str) -> Run {
        plugin(&format!("update {flags}")).ok()
    }

    /// As GitOps would.
    pub fn replace_spec(&self, spec: Value) {
        let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]);
        piped("kubectl patch deploymentsafeguards default --type json --patch-file /dev/stdin", patch.to_string()).ok();
        plugin("wait --updated --timeout 60").ok();
    }

    pub fn namespace(&self, prefix: &str) -> Namespace {
        let number: usize = std::fs::read_to_string(note("namespaces")).map_or(0, |text| text.parse().unwrap());
        std::fs::write(note("namespaces"), (number + 1).to_string()).unwrap();
        self.namespace_named(&format!("{prefix}-{number}"))
    }

    pub fn namespace_named(&self, name: &str) -> Namespace {
        piped("kubectl create -f -", super::objects::namespace(name, "").to_string()).ok();
        self.namespaces.borrow_mut().push(name.into());
        eventually("a service account", || kubectl(&format!("-n {name} get serviceaccount default")).code == 0);
        Namespace(name.into())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.keeps_installation && !std::thread::panicking() {
            std::fs::write(note("has-installation"), "").unwrap();
        }
        kubectl("delete clusteradmissionpolicygroups,admissionpolicygroups --all --all-namespaces");
        let namespaces = self.namespaces.borrow().join(" ");
        if !namespaces.is_empty() {
            // Workloads first: the node has room for few Pods, and a namespace takes seconds to start emptying.
            kubectl(&format!("delete {WORKLOADS} -A --field-selector metadata.namespace!={} --wait=false", ours()));
            kubectl(&format!("delete namespace {namespaces} --wait=false"));
        }
    }
}

#[derive(Clone)]
pub struct Namespace(pub String);

impl std::fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Namespace {
    pub fn kubectl(&self, arguments: &str) -> Run {
        kubectl(&format!("-n {self} {arguments}"))
    }

    pub fn send(&self, verb: &str, object: &Value) -> Run {
        piped(&format!("kubectl -n {self} {verb} -f -"), object.to_string())
    }

    pub fn apply(&self, object: &Value) -> Run {
        self.send("apply", object)
    }

    /// A server-side dry run.
    pub fn try_create(&self, object: &Value) -> Run {
        self.send("create --dry-run=server -o json", object)
    }

    pub fn get(&self, object: &str) -> Value {
        self.kubectl(&format!("get {object} -o json")).ok().json()
    }

    pub fn await_rollout(&self, workload: &str) {
        self.kubectl(&format!("rollout status {workload} --timeout 120s")).ok();
    }
}

pub fn ours() -> Namespace {
    Namespace("safeguards-system".into())
}

pub fn stored_spec() -> Value {
    ours().get("deploymentsafeguards default")["spec"].clone()
}

/// The path at which the API server calls the first webhook of a validating registration.
pub fn registered_path(registration: &str) -> String {
    let path = "{.webhooks[0].clientConfig.service.path}";
    kubectl(&format!("get validatingwebhookconfiguration {registration} -o jsonpath={path}")).ok().out
}

/// Every object of every type that has "safeguards" in its name or namespace.
pub fn traces() -> String {
    let types = "$(kubectl api-resources --verbs list -o name | grep -v componentstatuses | paste -sd,)";
    let listing =
        kubectl(&format!("get {types} -A -o custom-columns=:.kind,:.metadata.namespace,:.metadata.name")).ok().out;
    listing.lines().filter(|line| line.contains("safeguards")).collect::<Vec<_>>().join("\n")
}
