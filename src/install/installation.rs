//! The embedded manifests, and the few things in them that vary.

use admission::config::NAMESPACE;
use admission::rule::kinds_judged_by;
use anyhow::Context;
use cluster::{Address, MANAGED_BY, ResourceType, Served, WEBHOOK_NAME, items, text};
use model::kind::Kind;
use serde_json::{Value, json};
use source::{Provenance, Source, parse_all};

const VERSION_LABEL: &str = "app.kubernetes.io/version";
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

#[derive(Clone, Debug)]
pub struct Manifest {
    pub address: Address,
    pub object: Value,
}

impl Manifest {
    pub fn is(&self, kind: &str) -> bool {
        self.address.resource.kind == kind
    }

    /// The groups' CRDs, and the role that lets tenants write groups.
    pub fn is_for_groups(&self) -> bool {
        self.address.name.ends_with(kubewarden::API_GROUP) || self.address.name == "kubectl-safeguards-edit"
    }
}

/// How the webhook is run. The Deployment is its only record.
#[derive(Clone, Debug, PartialEq)]
pub struct Hosting {
    pub image: String,
    /// Of the program in the image, as far as that is known.
    pub version: String,
    /// Set for an image that was built for one CPU.
    pub architecture: Option<String>,
    pub replicas: u32,
    /// The node's port for the webhook. Health and metrics take the next one.
    pub host_port: Option<u16>,
    pub pull_secrets: Vec<String>,
    /// As they are in the cluster, where an administrator may have changed them. Null leaves the manifest's.
    pub resources: Value,
    pub tolerations: Value,
}

impl Default for Hosting {
    fn default() -> Self {
        let version = model::VERSION.into();
        Self {
            image: String::new(),
            version,
            architecture: None,
            replicas: 2,
            host_port: None,
            pull_secrets: Vec::new(),
            resources: Value::Null,
            tolerations: Value::Null,
        }
    }
}

impl Hosting {
    pub fn deployment() -> Address {
        ResourceType::of(Kind::Deployment).at(NAMESPACE, WEBHOOK_NAME)
    }

    pub fn of(deployment: &Value) -> Self {
        let pod = &deployment["spec"]["template"]["spec"];
        let port = pod["containers"][0]["ports"][0]["containerPort"].as_u64();
        Self {
            image: text(&pod["containers"][0]["image"]).into(),
            version: text(&deployment["metadata"]["labels"][VERSION_LABEL]).into(),
            architecture: pod["nodeSelector"][ARCHITECTURE_LABEL].as_str().map(String::from),
            replicas: deployment["spec"]["replicas"].as_u64().unwrap_or_default() as u32,
            resources: pod["containers"][0]["resources"].clone(),
            tolerations: pod["tolerations"].clone(),
            host_port: port.filter(|_| pod["hostNetwork"] == true).map(|port| port as u16),
            pull_secrets: items(&pod["imagePullSecrets"]).iter().map(|secret| text(&secret["name"]).into()).collect(),
        }
    }

    /// The prefix that its image was pushed under, where this plugin built that image.
    pub fn registry(&self) -> Option<&str> {
        self.image.split_once("/kubectl-safeguards@").map(|(prefix, _)| prefix).filter(|_| self.architecture.is_some())
    }

    fn configure(&self, deployment: &mut Value) {
        deployment["metadata"]["labels"][VERSION_LABEL] = self.version.as_str().into();
        let spec = &mut deployment["spec"];
        spec["replicas"] = self.replicas.into();
        if self.host_port.is_some() {
            // A node has room for one such Pod, so the old one may have to go first.
            spec["strategy"]["rollingUpdate"] = json!({"maxUnavailable": 1, "maxSurge": 0});
        }
        let pod = &mut spec["template"]["spec"];
        pod["containers"][0]["image"] = self.image.as_str().into();
        if !self.resources.is_null() {
            pod["containers"][0]["resources"] = self.resources.clone();
        }
        if !self.tolerations.is_null() {
            pod["tolerations"] = self.tolerations.clone();
        }
        if let Some(architecture) = &self.architecture {
            pod["nodeSelector"][ARCHITECTURE_LABEL] = architecture.as_str().into();
        }
        if !self.pull_secrets.is_empty() {
            pod["imagePullSecrets"] = self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        if let Some(port) = self.host_port {
            pod["hostNetwork"] = true.into();
            let container = &mut pod["containers"][0];
            container["args"] =
                json!(["serve", format!("--listen=:{port}"), format!("--metrics-listen=:{}", port + 1)]);
            container["ports"][0]["containerPort"] = port.into();
            container["ports"][1]["containerPort"] = (port + 1).into();
        }
    }
}

/// Everything but the configuration, in the order to apply it. The server makes the keys and the registrations.
pub fn installation(hosting: &Hosting) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests =
        load(&[manifests::NAMESPACE, manifests::CRD, manifests::GROUPS, manifests::RBAC, manifests::WEBHOOK])?;
    for manifest in &mut manifests {
        if manifest.is("Deployment") {
            hosting.configure(&mut manifest.object);
        } else if manifest.is("Namespace") && hosting.host_port.is_some() {
            manifest.object["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged".into();
        } else if manifest.is("CustomResourceDefinition") && !manifest.is_for_groups() {
            name_rules(&mut manifest.object);
        } else if manifest.is("ClusterRole") && manifest.address.name == "kubectl-safeguards" {
            grant_untyped_kinds(&mut manifest.object);
        }
    }
    Ok(manifests)
}

/// For `kubectl explain`. An enum would refuse stored configurations, since a name may be in any case.
fn name_rules(crd: &mut Value) {
    let names: Vec<&str> = safeguards::all_rules().iter().map(|rule| rule.name).collect();
    let rules =
        &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["rules"];
    rules["description"] = format!("{} The rules are {}.", text(&rules["description"]), names.join(", ")).into();
}

/// The background audit lists whatever a rule judges. `rbac.yaml` has the kinds with typed views.
fn grant_untyped_kinds(role: &mut Value) {
    let Some(grants) = role["rules"].as_array_mut() else { return };
    for kind in kinds_judged_by(safeguards::all_rules().iter().copied()).iter().filter(|it| it.kind == Kind::Other) {
        grants.push(json!({"apiGroups": [kind.group], "resources": [kind.resource], "verbs": ["list"]}));
    }
}

fn load(files: &[&str]) -> anyhow::Result<Vec<Manifest>> {
    let sources: Vec<Source> =
        files.iter().map(|text| Source::new("manifests".into(), (*text).into(), Provenance::Stdin)).collect();
    let mut arenas = Vec::new();
    let parsed = parse_all(&sources, &mut arenas, &|_| {});
    parsed.errors.first().cloned().map_or(Ok(()), Err).context("the embedded manifests are broken")?;
    let manifest = |mut object: Value| {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = "kubectl-safeguards".into();
        object["metadata"]["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
        let resource = Served::guess(text(&object["apiVersion"]), text(&object["kind"])).resource;
        Manifest {
            address: resource.at(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])),
            object,
        }
    };
    Ok(parsed.nodes().map(|node| manifest(node.to_json())).collect())
}

#[cfg(test)]
mod tests {
    use admission::cluster_state::ClusterState;
    use admission::config::Spec;
    use admission::{Chain, Context, Origin, Request, Snapshot, UserInfo};
    use model::json::node_from_value;
    use model::object::Object;

    use super::*;

    #[test]
    fn hosting_is_read_back_from_the_deployment() {
        let hosting = Hosting {
            image: "reg.io/a:1".into(),
            architecture: Some("arm64".into()),
            replicas: 3,
            host_port: Some(9443),
            pull_secrets: vec!["pull".into()],
            resources: json!({"limits": {"memory": "1Gi"}}),
            tolerations: json!([{"operator": "Exists"}]),
            ..Hosting::default()
        };
        assert_eq!(Hosting::of(&installation(&hosting).unwrap().last().unwrap().object), hosting);
    }

    #[test]
    fn the_webhook_passes_its_own_rules_at_restricted() {
        let deployment = installation(&Hosting { image: "a:1".into(), ..Hosting::default() }).unwrap().pop().unwrap();
        let config = safeguards::configuration(json!({"podSecurityStandardsLevel": "Restricted"}).as_object().unwrap());
        let (config, arena, cluster) = (config.unwrap(), bumpalo::Bump::new(), Snapshot::new(ClusterState::default()));
        let object = Object::read(node_from_value(&arena, &deployment.object), &[]).unwrap();
        let request = Request::new(&object, None, "shop", UserInfo::default(), Origin::Manifest);
        let context = Context::new(&config, &cluster, &arena);
        let admission = Chain(&[&safeguards::Safeguards]).predict(&request, &context).unwrap();
        assert_eq!(object.kind, Kind::Deployment);
        assert!(admission.findings.is_empty() && admission.notices.is_empty(), "{admission:?}");
    }

    #[test]
    fn the_crd_names_every_rule() {
        let manifests = installation(&Hosting::default()).unwrap();
        let crd = manifests.iter().find(|it| it.is("CustomResourceDefinition")).unwrap().object.to_string();
        for rule in safeguards::all_rules() {
            assert!(crd.contains(rule.name), "{rule}");
        }
    }

    #[test]
    fn the_schema_has_exactly_the_fields_of_the_spec() {
        let schema = &load(&[manifests::CRD]).unwrap()[0].object["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let keys = |map: &Value| map.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(keys(&schema["properties"]["spec"]["properties"]), keys(&json!(Spec::default())));
    }
}
