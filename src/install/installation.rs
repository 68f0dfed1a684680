//! The embedded manifests, and the few things in them that vary.

use admission::rule::kinds_judged_by;
use cluster::{Address, DiscoveredType, MANAGED_BY_LABEL, MANAGER, text};
use model::kind::Kind;
use serde_json::{Value, json};
use source::{Provenance, Source, parse_all};

use crate::Hosting;

pub const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Debug)]
pub struct Manifest {
    pub address: Address,
    pub object: Value,
}

impl Manifest {
    pub fn is(&self, kind: &str) -> bool {
        self.address.resource.kind == kind
    }

    /// Whether it is one of the groups' CRDs, or the role that lets tenants write groups.
    pub fn is_for_groups(&self) -> bool {
        self.address.name.ends_with(kubewarden::API_GROUP) || self.address.name == "kubectl-safeguards-edit"
    }
}

pub fn has_our_label(object: &Value) -> bool {
    object["metadata"]["labels"][MANAGED_BY_LABEL] == MANAGER
}

/// The objects to apply, in order. The configuration is not among them, and the server itself makes the TLS Secret
/// and the registrations.
pub fn installation(hosting: &Hosting) -> Vec<Manifest> {
    let mut manifests =
        load(&[manifests::NAMESPACE, manifests::CRD, manifests::GROUPS, manifests::RBAC, manifests::WEBHOOK]);
    for manifest in &mut manifests {
        if manifest.is("Deployment") {
            hosting.configure(&mut manifest.object);
        } else if manifest.is("Namespace") && hosting.host_network {
            manifest.object["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged".into();
        } else if manifest.is("CustomResourceDefinition") && !manifest.is_for_groups() {
            list_rules_in_schema(&mut manifest.object);
        } else if manifest.is("ClusterRole") && manifest.address.name == "kubectl-safeguards" {
            grant_other_kinds(&mut manifest.object);
        }
    }
    manifests
}

/// Lists the rules in the schema's description, for `kubectl explain`. An enum would refuse some stored
/// configurations, because a rule's name may be written in upper or lower case.
fn list_rules_in_schema(crd: &mut Value) {
    let names: Vec<&str> = safeguards::all_rules().iter().map(|rule| rule.name).collect();
    let rules =
        &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["rules"];
    rules["description"] = format!("{} The rules are {}.", text(&rules["description"]), names.join(", ")).into();
}

/// The background audit lists every kind that a rule judges. `rbac.yaml` grants the usual ones, and this adds any
/// other kind that a rule names.
fn grant_other_kinds(role: &mut Value) {
    let Some(grants) = role["rules"].as_array_mut() else { return };
    for kind in
        kinds_judged_by(safeguards::all_rules().iter().copied()).iter().filter(|known| known.kind == Kind::Other)
    {
        grants.push(json!({"apiGroups": [kind.group], "resources": [kind.resource], "verbs": ["list"]}));
    }
}

fn load(files: &[&str]) -> Vec<Manifest> {
    let sources: Vec<Source> =
        files.iter().map(|text| Source::new("manifests".into(), (*text).into(), Provenance::Stdin)).collect();
    let mut arenas = Vec::new();
    let parsed = parse_all(&sources, &mut arenas, &|_| {});
    assert!(parsed.errors.is_empty(), "the embedded manifests are broken: {:?}", parsed.errors);
    parsed.nodes().map(|node| labelled(node.to_json())).collect()
}

fn labelled(mut object: Value) -> Manifest {
    object["metadata"]["labels"][NAME_LABEL] = "kubectl-safeguards".into();
    object["metadata"]["labels"][MANAGED_BY_LABEL] = MANAGER.into();
    let resource = DiscoveredType::guess(text(&object["apiVersion"]), text(&object["kind"])).resource;
    let address = resource.at(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
    Manifest { address, object }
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
    fn the_webhook_passes_its_own_rules_at_restricted() {
        let deployment = installation(&Hosting { image: "a:1".into(), ..Hosting::default() }).pop().unwrap();
        let config = safeguards::configuration(json!({"podSecurityStandardsLevel": "Restricted"}).as_object().unwrap());
        let config = config.unwrap();
        let arena = bumpalo::Bump::new();
        let cluster = Snapshot::new(ClusterState::default());
        let object = Object::read(node_from_value(&arena, &deployment.object), &[]).unwrap();
        let request = Request::new(&object, None, "shop", UserInfo::default(), Origin::Manifest);
        let context = Context::new(&config, &cluster, &arena);
        let admission = Chain(&[&safeguards::Safeguards]).predict(&request, &context).unwrap();
        assert_eq!(object.kind, Kind::Deployment);
        assert!(admission.findings.is_empty() && admission.mutations.is_empty(), "{admission:?}");
    }

    #[test]
    fn the_crd_names_every_rule() {
        let manifests = installation(&Hosting::default());
        let crd = manifests.iter().find(|manifest| manifest.is("CustomResourceDefinition")).unwrap().object.to_string();
        for rule in safeguards::all_rules() {
            assert!(crd.contains(rule.name), "{rule}");
        }
    }

    #[test]
    fn the_schema_has_exactly_the_fields_of_the_spec() {
        let schema = &load(&[manifests::CRD])[0].object["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let keys = |map: &Value| map.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(keys(&schema["properties"]["spec"]["properties"]), keys(&json!(Spec::default())));
    }
}
