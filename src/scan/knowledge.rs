//! What a cluster knows that bears on a verdict.

use std::collections::{BTreeSet, HashMap};

use bumpalo::Bump;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use serde_json::value::RawValue;

use super::groups::Groups;
use crate::source::Remark;

use super::selection::judged_types;
use crate::cluster::{Address, ApiError, Cluster, ResourceType, Selection, Settings, text};
use crate::config::{Fields, Policy};
use crate::model::facts::Facts;
use crate::model::json::JsonReader;
use crate::model::kind::{Kind, group_of};
use crate::model::node::Node;
use crate::model::object::Object;

const CONCURRENT_READS: usize = 16;

pub async fn namespace_names(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let namespaces = cluster.list(&ResourceType::of(Kind::Namespace).at("", ""), Selection::default()).await?;
    Ok(namespaces.iter().map(|namespace| text(&namespace["metadata"]["name"]).into()).collect())
}

/// The installed configuration, as a base for flags. What a user should know about it goes into `notes`.
pub async fn installed_fields(cluster: &Cluster, notes: &mut Vec<&'static str>) -> Result<Option<Fields>, ApiError> {
    let Some(mut fields) = Settings::read(cluster).await?.and_then(|settings| settings.fields_in_force()) else {
        notes.push("safeguards are not installed, so this uses the flags and the defaults");
        return Ok(None);
    };
    // These limit what may be stored, not what may be asked.
    if fields.shift_remove("mode").is_some_and(|mode| mode == "Automatic") {
        fields.entry("podSecurityStandardsLevel").or_insert("Baseline".into());
    }
    if fields.shift_remove("suspended").is_some_and(|suspended| suspended == true) {
        notes.push("the safeguards are suspended; this shows what they do once resumed");
    }
    Ok(Some(fields))
}

/// The facts of these namespaces; "" stands for all. What the caller may not read goes into `gaps`.
pub async fn cluster_facts(
    cluster: &Cluster,
    namespaces: impl IntoIterator<Item = &str>,
    gaps: &mut Vec<Remark>,
) -> Result<Facts, ApiError> {
    let mut facts = Facts::default();
    facts.server_minor = cluster.server_minor().await?;
    facts.is_built_in_admission_off =
        Settings::read(cluster).await?.is_some_and(|settings| !settings.is_built_in_admission_on());
    for (namespace, kind) in namespaces.into_iter().flat_map(|namespace| Facts::KINDS.map(|kind| (namespace, kind))) {
        let resource = ResourceType::of(kind);
        let mut learn = |json: &str| {
            let arena = Bump::new();
            let node = JsonReader::for_api(&arena, usize::MAX).read(json).unwrap_or_default();
            Object::read_as(node, &resource.api_version, &resource.kind, &[])
                .iter()
                .for_each(|object| facts.learn(object.metadata.namespace, object));
        };
        let read = if kind == Kind::Namespace && !namespace.is_empty() {
            // Somebody with rights in one namespace can read it, but cannot list them all.
            cluster
                .get(&resource.at("", namespace))
                .await
                .map(|found| found.iter().for_each(|it| learn(&it.to_string())))
        } else {
            let learn_page = |items: &[&RawValue], _| items.iter().for_each(|item| learn(item.get()));
            cluster.for_each_page(&resource.at(namespace, ""), Selection::default(), learn_page).await
        };
        match read {
            Err(error) if error.is(ApiError::FORBIDDEN) => gaps.push(Remark::general(error.to_string())),
            other => other?,
        }
    }
    Ok(facts)
}

/// The stored versions of the objects in some files.
#[derive(Default)]
pub struct StoredObjects(HashMap<[String; 4], Value>);

impl StoredObjects {
    /// Also returns the facts of the objects' namespaces.
    pub async fn fetch<'a>(
        cluster: &Cluster,
        policy: &Policy,
        groups: &Groups,
        manifests: impl Iterator<Item = Node<'a>>,
        default_namespace: &str,
        gaps: &mut Vec<Remark>,
    ) -> Result<(Self, Facts), ApiError> {
        let types = judged_types(cluster, policy, Some(groups), gaps).await?;
        let address = |node: Node| {
            let served = types.iter().find(|served| served.resource.is(node.str("apiVersion"), node.str("kind")))?;
            let [namespace, name] = ["namespace", "name"].map(|key| node.get("metadata").str(key));
            Some(served.at(if namespace.is_empty() { default_namespace } else { namespace }, name))
        };
        let addresses: Vec<Address> = manifests.filter_map(address).collect();
        let namespaces: BTreeSet<&str> =
            addresses.iter().map(|it| it.namespace.as_str()).filter(|it| !it.is_empty()).collect();
        let read = async |address: &Address| {
            let key =
                [address.resource.group(), &address.resource.kind, &address.namespace, &address.name].map(String::from);
            Ok(cluster.get(address).await?.map(|object| (key, object)))
        };
        let reads = futures::stream::iter(addresses.iter().filter(|address| !address.name.is_empty())).map(read);
        let found: Vec<Option<([String; 4], Value)>> =
            reads.buffer_unordered(CONCURRENT_READS).try_collect::<_>().await?;
        Ok((Self(found.into_iter().flatten().collect()), cluster_facts(cluster, namespaces, gaps).await?))
    }

    pub fn get(&self, object: &Object, namespace: &str) -> Option<&Value> {
        let key =
            || [group_of(object.api_version), object.kind_name, namespace, object.metadata.name].map(String::from);
        if self.0.is_empty() { None } else { self.0.get(&key()) }
    }
}
