//! Which live objects to look at.

use admission::config::Configuration;
use admission::rule::kinds_judged_by;
use cluster::{Address, ApiError, Cluster, DiscoveredType, ResourceType};
use model::kind::{BUILT_IN_KINDS, BuiltInKind};
use source::Diagnostic;

use super::groups::PolicyGroups;
use crate::ScanError;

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
    config: &Configuration,
    groups: Option<&PolicyGroups>,
    errors: &mut Vec<Diagnostic>,
) -> Result<Vec<DiscoveredType>, ApiError> {
    let mut types = Vec::new();
    for custom in &config.custom_kinds {
        let mut versions = served_in(cluster, &custom.group, &mut |error| errors.push(error)).await?;
        versions.retain(|served| served.resource.kind == custom.kind);
        let is_meant = |DiscoveredType { resource, .. }: &&DiscoveredType| {
            resource.plural == custom.resource
                && custom.version.as_ref().is_none_or(|it| resource.api_version == format!("{}/{it}", custom.group))
        };
        match (versions.iter().find(is_meant), versions.first()) {
            (Some(served), _) => types.push(served.clone()),
            (None, Some(DiscoveredType { resource, .. })) => errors.push(Diagnostic::general(format!(
                "the cluster serves {} as {} in {}, and not as workloadKinds has it",
                resource.kind, resource.plural, resource.api_version
            ))),
            (None, None) => {}
        }
    }
    let built_in = |known: &BuiltInKind| DiscoveredType {
        resource: known.into(),
        is_namespaced: known.is_namespaced,
        can_be_listed: true,
    };
    types.extend(kinds_judged_by(safeguards::all_rules().iter().copied()).into_iter().map(built_in));
    for served in groups.into_iter().flat_map(PolicyGroups::types).filter(|served| served.can_be_listed) {
        if !types.iter().any(|known| known.resource.is(&served.resource.api_version, &served.resource.kind)) {
            types.push(served.clone());
        }
    }
    Ok(types)
}

/// An API group that is down is an error in the report, and not the end of it.
pub async fn served_in(
    cluster: &Cluster,
    group: &str,
    on_error: &mut dyn FnMut(Diagnostic),
) -> Result<Vec<DiscoveredType>, ApiError> {
    let error = match cluster.discover_group(group).await {
        Ok(served) => return Ok(served),
        Err(error) => error,
    };
    on_error(Diagnostic::general(cluster.describe_partial_failure(error, &format!("discover {group}")).await?));
    Ok(Vec::new())
}

impl Selector<'_> {
    pub fn addresses(&self, types: &[DiscoveredType]) -> Result<Vec<Address>, ScanError> {
        let (words, name) = self.objects.split_once('/').unwrap_or((self.objects, ""));
        let mut wanted: Vec<&DiscoveredType> = Vec::new();
        for word in words.split(',').filter(|word| !matches!(*word, "" | "all")) {
            let Some(served) = types.iter().find(|served| is_named(&served.resource, word)) else {
                let known = types.iter().map(|served| served.resource.plural.to_string()).collect();
                return Err(ScanError::UnknownType { word: word.into(), known });
            };
            wanted.push(served);
        }
        let has_one_namespace = !self.namespace.is_empty() || wanted.iter().all(|served| !served.is_namespaced);
        if !name.is_empty() && (wanted.len() != 1 || !has_one_namespace) {
            return Err(ScanError::AmbiguousName);
        }
        let is_wanted = |served: &&DiscoveredType| {
            if wanted.is_empty() {
                self.namespace.is_empty() || served.is_namespaced
            } else {
                wanted.iter().any(|it| it.resource == served.resource)
            }
        };
        Ok(types.iter().filter(is_wanted).map(|served| served.at(self.namespace, name)).collect())
    }
}

fn is_named(resource: &ResourceType, word: &str) -> bool {
    let word = word.strip_suffix(resource.group()).and_then(|word| word.strip_suffix('.')).unwrap_or(word);
    let short_name =
        BUILT_IN_KINDS.iter().find(|known| known.resource == resource.plural).map(|known| known.short_name);
    [&*resource.plural, &*resource.kind].into_iter().chain(short_name).any(|name| name.eq_ignore_ascii_case(word))
}
