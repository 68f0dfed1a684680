//! Checks that RBAC lets the webhook read the resources that a group's members ask for.

use admission::config::ConfigError;
use cluster::{Address, ApiError, Cluster};
use kubewarden::{Group, KindRef};

#[derive(Debug, thiserror::Error)]
enum GrantError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the cluster serves no {0}")]
    UnknownKind(String),
    #[error(
        "the webhook may not list {kind}. Grant list on {collection} in a ClusterRole with the label \
         kubectl-safeguards.dev/aggregate-to-context=true"
    )]
    Forbidden { kind: String, collection: Box<Address> },
}

/// Describes the first of the `contextAwareResources` that the webhook cannot list.
pub async fn missing_grant(cluster: &Cluster, group: &Group) -> Option<ConfigError> {
    for member in &group.members {
        for kind in member.grants.iter() {
            if let Err(error) = check_grant(cluster, kind).await {
                let field = format!("policies.{}.contextAwareResources", member.name);
                return Some(ConfigError::new(field, error.to_string()));
            }
        }
    }
    None
}

async fn check_grant(cluster: &Cluster, kind: &KindRef) -> Result<(), GrantError> {
    let Some(found) = cluster.discover_kind(&kind.api_version, &kind.kind).await? else {
        return Err(GrantError::UnknownKind(kind.to_string()));
    };
    let collection = found.resource.at("", "");
    if !cluster.can_i("list", &collection).await? {
        return Err(GrantError::Forbidden { kind: kind.to_string(), collection: collection.into() });
    }
    Ok(())
}
