//! Whether the webhook may read what a group's members ask for.

use admission::config::ConfigError;
use cluster::Cluster;
use kubewarden::{Group, KindRef};

pub async fn missing_grant(cluster: &Cluster, group: &Group) -> Option<ConfigError> {
    for member in &group.members {
        for grant in member.grants.iter() {
            if let Err(problem) = check_grant(cluster, grant).await {
                return Some(ConfigError::new(format!("policies.{}.contextAwareResources", member.name), problem));
            }
        }
    }
    None
}

async fn check_grant(cluster: &Cluster, grant: &KindRef) -> Result<(), String> {
    let served = cluster.served_kind(&grant.api_version, &grant.kind).await.map_err(|it| it.to_string())?;
    let collection = served.ok_or_else(|| format!("the cluster serves no {grant}"))?.resource.at("", "");
    if cluster.may("list", &collection).await.map_err(|error| error.to_string())? {
        return Ok(());
    }
    Err(format!(
        "the webhook may not list {grant}. Grant list on {collection} in a ClusterRole with the label \
             kubectl-safeguards.dev/aggregate-to-context=true"
    ))
}
