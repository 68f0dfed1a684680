//! `list`

use anyhow::Context as _;
use cluster::{Cluster, DeploymentSafeguards, items, text};
use install::health::Health;
use report::plain_table;
use serde_json::Value;

use super::output::Output;
use super::target::Target;
use super::{Exit, describe, terminal};

/// List installations, a row for each cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards list
  kubectl safeguards list --all-contexts -o json")]
pub struct List {
    /// Look in every context of the kubeconfig
    #[arg(long, conflicts_with_all = ["context", "cluster", "name"])]
    all_contexts: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

impl List {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let connection = &self.target.connection;
        let outcomes = if self.all_contexts {
            let look = async |name: String| {
                async { installation(&connection.in_context(&name).connect().await?).await }.await.context(name)
            };
            futures::future::join_all(connection.context_names()?.into_iter().map(look)).await
        } else {
            vec![Ok(installation(&self.target.connect().await?).await?)]
        };
        let mut found = Vec::new();
        let mut exit = Exit::Success;
        for outcome in outcomes {
            match outcome {
                Ok(installation) => found.extend(installation),
                Err(error) => {
                    terminal::error(&format!("{error:#}"));
                    exit = Exit::Error;
                }
            }
        }
        let found = Value::Array(found);
        let table =
            || plain_table(["CONTEXT", "LEVEL", "POD SECURITY", "EXCLUDED", "STATE"], items(&found).iter().map(row));
        self.output.print(&found, table)?;
        Ok(exit)
    }
}

async fn installation(cluster: &Cluster) -> anyhow::Result<Option<Value>> {
    let Some(settings) = DeploymentSafeguards::read(cluster).await? else { return Ok(None) };
    let mut data =
        describe::as_data(&describe::spec_in_force(&settings), Health::check(cluster, &settings).await?.provisioning);
    data["context"] = cluster.context.as_str().into();
    Ok(Some(data))
}

fn row(installation: &Value) -> [String; 5] {
    let property = |name: &str| &installation["properties"][name];
    let excluded: Vec<&str> = items(property("excludedNamespaces")).iter().map(text).collect();
    let state = if property("suspended") == true { "Suspended" } else { text(property("provisioningState")) };
    [
        text(&installation["context"]),
        text(property("level")),
        text(property("podSecurityStandardsLevel")),
        &excluded.join(","),
        state,
    ]
    .map(String::from)
}
