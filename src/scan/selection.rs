//! Which live objects to look at.

use anyhow::{Context, ensure};

use crate::cluster::{Address, ApiError, Cluster, ResourceType, Tolerate, text};
use crate::config::Policy;
use crate::model::kind::{self, BUILT_IN, CustomKind};

#[derive(Clone, Copy, Default)]
pub struct Selector<'s> {
    /// "" for the whole cluster.
    pub namespace: &'s str,
    pub labels: &'s str,
    /// `TYPE`, `TYPE,TYPE` or `TYPE/NAME`, as kubectl takes them; "" for every judged type.
    pub objects: &'s str,
}

/// The types that the rules judge and the cluster serves, parents first.
pub async fn judged_types(cluster: &Cluster, policy: &Policy) -> Result<Vec<ResourceType>, ApiError> {
    let mut types = Vec::new();
    for custom in &policy.custom_kinds {
        types.extend(served(cluster, custom).await?);
    }
    types.extend(BUILT_IN.iter().filter(|known| known.kind.is_judged()).map(ResourceType::from));
    Ok(types)
}

async fn served(cluster: &Cluster, custom: &CustomKind) -> Result<Option<ResourceType>, ApiError> {
    let Some(group) = cluster.get_path(&format!("/apis/{}", custom.group)).await.tolerate(&[ApiError::NOT_FOUND])?
    else {
        return Ok(None);
    };
    let version = custom.version.as_deref().unwrap_or(text(&group["preferredVersion"]["version"]));
    let api_version = format!("{}/{version}", custom.group).into();
    Ok(Some(ResourceType { api_version, kind: custom.kind.clone().into(), plural: custom.resource.clone().into() }))
}

pub fn is_cluster_scoped(resource: &ResourceType) -> bool {
    kind::classify(resource.group(), &resource.kind, &[]).0.is_cluster_scoped()
}

impl Selector<'_> {
    pub fn addresses(&self, types: &[ResourceType]) -> anyhow::Result<Vec<Address>> {
        let (words, name) = self.objects.split_once('/').unwrap_or((self.objects, ""));
        let mut wanted: Vec<&ResourceType> = Vec::new();
        for word in words.split(',').filter(|word| !matches!(*word, "" | "all")) {
            wanted.push(types.iter().find(|resource| is_named(resource, word)).with_context(|| {
                let names: Vec<&str> = types.iter().map(|resource| resource.plural.as_ref()).collect();
                format!("no rule judges the type {word:?}. Choose from {}; for a file, use -f", names.join(", "))
            })?);
        }
        let is_found_by_name = !self.namespace.is_empty() || wanted.iter().all(|resource| is_cluster_scoped(resource));
        ensure!(
            name.is_empty() || (wanted.len() == 1 && is_found_by_name),
            "TYPE/NAME needs one type and one namespace: use -n, not -A"
        );
        let is_wanted = |resource: &&ResourceType| match wanted.is_empty() {
            true => self.namespace.is_empty() || !is_cluster_scoped(resource),
            false => wanted.contains(resource),
        };
        let address =
            |resource: &ResourceType| resource.at(if is_cluster_scoped(resource) { "" } else { self.namespace }, name);
        Ok(types.iter().filter(is_wanted).map(address).collect())
    }
}

fn is_named(resource: &ResourceType, word: &str) -> bool {
    let word = word.strip_suffix(resource.group()).and_then(|word| word.strip_suffix('.')).unwrap_or(word);
    let short_name = BUILT_IN.iter().find(|known| known.resource == resource.plural).map(|known| known.short_name);
    [&*resource.plural, &*resource.kind].into_iter().chain(short_name).any(|name| name.eq_ignore_ascii_case(word))
}
