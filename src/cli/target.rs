//! Flags that the commands on an installation share.

use std::time::Duration;

use cluster::{Cluster, ConnectionOptions};

use super::terminal;

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    pub connection: ConnectionOptions,
    /// With --name: the AKS cluster whose context `az aks get-credentials` wrote
    #[arg(short = 'g', long, value_name = "GROUP", requires = "name", conflicts_with = "cluster")]
    resource_group: Option<String>,
    /// The AKS cluster's name
    #[arg(short, long, requires = "resource_group")]
    name: Option<String>,
    /// Accepted as in az. A kubeconfig does not record subscriptions, so this does not change the context
    #[arg(long, value_name = "NAME|ID")]
    subscription: Option<String>,
    /// Print no progress, notes or warnings
    #[arg(long)]
    only_show_errors: bool,
}

impl Target {
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        if self.only_show_errors {
            terminal::only_show_errors();
        }
        ConnectionOptions { aks: self.resource_group.clone().zip(self.name.clone()), ..self.connection.clone() }
            .connect()
            .await
            .map_err(Into::into)
    }

    /// For a command that changes the cluster, which says first which one that is.
    pub async fn connect_and_announce(&self) -> anyhow::Result<Cluster> {
        let cluster = self.connect().await?;
        terminal::say(&format!("Context: {} ({})", cluster.context, cluster.server));
        Ok(cluster)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Asking and waiting")]
pub struct WaitFlags {
    /// Ask nothing
    #[arg(short, long)]
    pub yes: bool,
    /// Start the change and return; `wait` tells when it is done
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for each step
    #[arg(long, value_name = "SECONDS", default_value_t = 180, conflicts_with = "no_wait")]
    timeout: u32,
}

impl WaitFlags {
    pub fn timeout(&self) -> Option<Duration> {
        (!self.no_wait).then(|| Duration::from_secs(self.timeout.into()))
    }

    pub fn may_ask(&self) -> bool {
        !self.yes && terminal::is_interactive()
    }
}
