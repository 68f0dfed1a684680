//! Which live objects to look at.

use anyhow::{Context, ensure};

use super::groups::Groups;
use crate::cluster::{Address, ApiError, Cluster, ResourceType, Served};
use crate::config::Policy;
use crate::model::kind::{BUILT_IN, BuiltIn};

#[derive(Clone, Copy, Default)]
pub struct Selector<'s> {
    /// "" for the whole cluster.
    pub namespace: &'s str,
    pub labels: &'s str,
    /// `TYPE`, `TYPE,TYPE` or `TYPE/NAME`, as kubectl takes them; "" for every judged type.
    pub objects: &'s str,
}

/// The types that the rules or the groups judge and the cluster serves, parents first.
pub async fn judged_types(
    cluster: &Cluster,
    policy: &Policy,
    groups: Option<&Groups>,
) -> Result<Vec<Served>, ApiError> {
    let mut types = Vec::new();
    for custom in &policy.custom_kinds {
        let Some(preferred) = cluster.preferred_version(&custom.group).await? else { continue };
        let api_version = custom.version.as_ref().map_or(preferred, |version| format!("{}/{version}", custom.group));
        let (kind, plural) = (custom.kind.clone().into(), custom.resource.clone().into());
        let resource = ResourceType { api_version: api_version.into(), kind, plural };
        types.push(Served { resource, is_namespaced: true, can_be_listed: true });
    }
    let built_in = |known: &BuiltIn| Served {
        resource: known.into(),
        is_namespaced: !known.kind.is_cluster_scoped(),
        can_be_listed: true,
    };
    types.extend(BUILT_IN.iter().filter(|known| known.kind.is_judged()).map(built_in));
    for served in groups.into_iter().flat_map(Groups::types).filter(|served| served.can_be_listed) {
        if !types.iter().any(|known| known.resource.is(&served.resource.api_version, &served.resource.kind)) {
            types.push(served.clone());
        }
    }
    Ok(types)
}

impl Selector<'_> {
    pub fn addresses(&self, types: &[Served]) -> anyhow::Result<Vec<Address>> {
        let (words, name) = self.objects.split_once('/').unwrap_or((self.objects, ""));
        let mut wanted: Vec<&Served> = Vec::new();
        for word in words.split(',').filter(|word| !matches!(*word, "" | "all")) {
            wanted.push(types.iter().find(|served| is_named(&served.resource, word)).with_context(|| {
                let names: Vec<&str> = types.iter().map(|served| served.resource.plural.as_ref()).collect();
                format!("no rule judges the type {word:?}. Choose from {}; for a file, use -f", names.join(", "))
            })?);
        }
        let is_found_by_name = !self.namespace.is_empty() || wanted.iter().all(|served| !served.is_namespaced);
        ensure!(
            name.is_empty() || (wanted.len() == 1 && is_found_by_name),
            "TYPE/NAME needs one type and one namespace: use -n, not -A"
        );
        let is_wanted = |served: &&Served| match wanted.is_empty() {
            true => self.namespace.is_empty() || served.is_namespaced,
            false => wanted.iter().any(|it| it.resource == served.resource),
        };
        Ok(types.iter().filter(is_wanted).map(|served| served.at(self.namespace, name)).collect())
    }
}

fn is_named(resource: &ResourceType, word: &str) -> bool {
    let word = word.strip_suffix(resource.group()).and_then(|word| word.strip_suffix('.')).unwrap_or(word);
    let short_name = BUILT_IN.iter().find(|known| known.resource == resource.plural).map(|known| known.short_name);
    [&*resource.plural, &*resource.kind].into_iter().chain(short_name).any(|name| name.eq_ignore_ascii_case(word))
}
