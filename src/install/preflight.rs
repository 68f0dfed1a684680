//! Checks that come before any change, so that a refusal leaves nothing half done.

use admission::config::NAMESPACE;
use anyhow::ensure;
use cluster::{Address, ApiError, Cluster, ResourceType, Settings, Tolerate, registration};
use futures::future::try_join_all;
use model::kind::Kind;

use super::{Hosting, installation};

/// The first with `matchConditions` on by default.
const OLDEST_MINOR: u32 = 28;

pub async fn for_install(cluster: &Cluster) -> anyhow::Result<()> {
    let minor = cluster.server_minor().await?.unwrap_or(OLDEST_MINOR);
    ensure!(
        minor >= OLDEST_MINOR,
        "this cluster runs Kubernetes 1.{minor}, and the webhook needs 1.{OLDEST_MINOR} or later"
    );
    let manifests = installation(&Hosting { image: "unused:0".into(), ..Hosting::default() })?;
    let written = manifests.iter().map(|manifest| manifest.address.clone()).chain([Settings::address()]);
    let mut needs: Vec<(&str, Address)> =
        written.flat_map(|it| ["get", "create", "patch"].map(|verb| (verb, it.clone()))).collect();
    needs.extend([("update", Settings::address()), ("list", pods())]);
    require(cluster, &needs).await?;
    // The API server also refuses a role that grants more than its author has, which only a dry run reveals.
    for manifest in manifests.iter().filter(|manifest| manifest.is("ClusterRole")) {
        cluster.apply(&manifest.address, &manifest.object, true).await.tolerate(&[ApiError::CONFLICT])?;
    }
    Ok(())
}

pub async fn for_removal(cluster: &Cluster) -> anyhow::Result<()> {
    let removed = installation(&Hosting::default())?.into_iter().map(|manifest| manifest.address);
    let mut needs: Vec<(&str, Address)> = removed.chain(registration::addresses()).map(|it| ("delete", it)).collect();
    needs.extend([("patch", Settings::address()), ("deletecollection", pods())]);
    require(cluster, &needs).await
}

pub fn pods() -> Address {
    ResourceType::of(Kind::Pod).at(NAMESPACE, "")
}

async fn require(cluster: &Cluster, needs: &[(&str, Address)]) -> anyhow::Result<()> {
    let answers = try_join_all(needs.iter().map(|(verb, address)| cluster.may(verb, address))).await?;
    let refused = needs.iter().zip(answers).filter(|(_, is_allowed)| !is_allowed);
    let mut lines: Vec<(String, Vec<&str>)> = Vec::new();
    for ((verb, address), _) in refused {
        match lines.last_mut().filter(|(object, _)| *object == address.to_string()) {
            Some((_, verbs)) => verbs.push(verb),
            None => lines.push((address.to_string(), vec![verb])),
        }
    }
    let list: String = lines.iter().map(|(object, verbs)| format!("\n  {} {object}", verbs.join(", "))).collect();
    ensure!(
        list.is_empty(),
        "you lack permission to:{list}\nNothing was changed. Use a cluster administrator's context"
    );
    Ok(())
}
