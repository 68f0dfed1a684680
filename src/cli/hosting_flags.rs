//! Flags for how the webhook runs.

use cluster::Cluster;
use install::{Hosting, ImageOptions, ImageSource};

use super::{prompt, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Running the webhook")]
pub struct HostingFlags {
    /// How many Pods to run [default: 2]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=50))]
    replicas: Option<u32>,
    /// Use the nodes' network, where the control plane cannot reach Pods; =false undoes it
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    host_network: Option<bool>,
    /// The webhook's port. Metrics take the next one [default: 10250, or 9443 with --host-network and on EKS Fargate]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1024..65535))]
    port: Option<u16>,
    /// A Secret in safeguards-system to pull the image with. Can be repeated; "" clears the list
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Option<Vec<String>>,
}

impl HostingFlags {
    pub fn names_any(&self) -> bool {
        self.replicas.is_some()
            || self.host_network.is_some()
            || self.port.is_some()
            || self.image_pull_secret.is_some()
    }

    pub fn apply(&self, base: Hosting) -> Hosting {
        let secrets = self
            .image_pull_secret
            .as_ref()
            .map(|names| names.iter().filter(|name| !name.is_empty()).cloned().collect());
        let leaves_host_network = base.host_network && self.host_network == Some(false);
        Hosting {
            replicas: self.replicas.unwrap_or(base.replicas),
            host_network: self.host_network.unwrap_or(base.host_network),
            port: self.port.or(if leaves_host_network { None } else { base.port }),
            pull_secrets: secrets.unwrap_or(base.pull_secrets),
            ..base
        }
    }
}

pub async fn image_source(options: &ImageOptions, cluster: &Cluster, may_ask: bool) -> anyhow::Result<ImageSource> {
    if let Some(source) = options.choose(cluster).await? {
        return Ok(source);
    }
    let need = "The webhook's image is built from this binary, and needs a registry that the cluster can pull from.";
    anyhow::ensure!(
        may_ask,
        "no registry is known. {need} Nothing was changed. Run:\n  {}",
        prompt::command_as_typed(&["--registry", "REGISTRY/PREFIX"])
    );
    terminal::say(need);
    Ok(options.in_registry(&prompt::line("Registry, such as myteam.azurecr.io")?))
}
