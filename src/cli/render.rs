//! `render`

use admission::config::Fields;
use cluster::DeploymentSafeguards;
use install::{Hosting, ImageOptions, installation, only_architecture, version_in_tag};
use model::yaml;

use super::config_flags::ConfigFlags;
use super::hosting_flags::HostingFlags;
use super::{Exit, terminal};

/// Print the installation as YAML, for GitOps. Contacts no cluster
///
/// The output holds no keys and no webhook registrations: the server makes those.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards render --crds > crds.yaml
  kubectl safeguards render --image myteam.azurecr.io/kubectl-safeguards:0.1.0 --level Warn")]
pub struct Render {
    /// Print only the CRDs, which must be applied first
    #[arg(long)]
    crds: bool,
    /// Leave out the policy groups' CRDs and role, for a cluster that runs Kubewarden
    #[arg(long)]
    without_groups: bool,
    /// The webhook's image; `kubectl safeguards image --push` makes one
    #[arg(long, value_name = "REF", required_unless_present = "crds", value_parser = ImageOptions::parse_reference)]
    image: Option<String>,
    /// The architecture of the Nodes that can run the image [default: what the image's registry says]
    #[arg(long, value_parser = ["amd64", "arm64", "any"], requires = "image")]
    architecture: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    hosting: HostingFlags,
}

impl Render {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let mut hosting = self.hosting.apply(Hosting { image: self.image.unwrap_or_default(), ..Hosting::default() });
        hosting.version = version_in_tag(&hosting.image).into();
        hosting.architecture = match self.architecture {
            Some(name) if name == "any" => None,
            None if !self.crds => only_architecture(&hosting.image, false, &terminal::Steps::start()).await,
            given => given,
        };
        let mut manifests = installation(&hosting);
        // One owner for each object, or a GitOps tool would report the two applications as in conflict.
        manifests.retain(|it| {
            it.is("CustomResourceDefinition") == self.crds && !(self.without_groups && it.is_for_groups())
        });
        let mut objects: Vec<serde_json::Value> = manifests.into_iter().map(|manifest| manifest.object).collect();
        if !self.crds {
            let fields = self.config.load()?.apply(&Fields::from_iter([("level".into(), "Warn".into())]))?;
            safeguards::configuration(&fields)?;
            objects.push(DeploymentSafeguards::manifest(&fields));
        }
        terminal::print(&objects.iter().map(yaml::to_string).collect::<Result<Vec<String>, _>>()?.join("---\n"))?;
        Ok(Exit::Success)
    }
}
