//! Where the webhook's image comes from.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use bumpalo::Bump;
use cluster::{ApiError, Cluster, ResourceType, Selection, Tolerate, text, types};
use model::image::ImageRef;
use model::kind::Kind;
use model::yaml;
use registry::{self, Executable, OciImage};

use super::{Hosting, Installer};

/// Set by a release build. A build from source has none, and never defaults to an image that nobody published.
const RELEASED_IMAGE: Option<&str> = option_env!("KUBECTL_SAFEGUARDS_IMAGE");
const REPOSITORY: &str = "kubectl-safeguards";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The webhook's image")]
pub struct ImageOptions {
    /// Use this image as it is
    #[arg(long, value_name = "REF", conflicts_with_all = ["registry", "binary"])]
    #[arg(value_parser = ImageOptions::parse_reference)]
    pub image: Option<String>,
    /// Build the image and push it under this prefix, with the Docker config's credentials
    #[arg(long, value_name = "PREFIX")]
    pub registry: Option<String>,
    /// Build the image from this Linux binary [default: the running one]
    #[arg(long, value_name = "PATH")]
    pub binary: Option<PathBuf>,
    /// Allow a registry that has no TLS
    #[arg(long)]
    pub insecure_registry: bool,
}

pub enum ImageSource {
    Ready(String),
    /// The nodes may know a local registry by another name than this machine does.
    Registry {
        push_to: String,
        pull_from: String,
        allows_http: bool,
    },
    /// A local cluster's own program, and its arguments before the archive's path.
    Loader(Vec<String>),
}

impl ImageOptions {
    pub fn parse_reference(text: &str) -> Result<String, &'static str> {
        ImageRef::parse(text)
            .map(|_| text.into())
            .ok_or("give an image such as registry.example/kubectl-safeguards:0.1.0")
    }

    pub fn names_any(&self) -> bool {
        self.image.is_some() || self.registry.is_some() || self.binary.is_some()
    }

    pub fn in_registry(&self, prefix: &str) -> ImageSource {
        let prefix = prefix.trim().trim_end_matches('/');
        ImageSource::Registry { push_to: prefix.into(), pull_from: prefix.into(), allows_http: self.insecure_registry }
    }

    /// `None` where the user has to name a registry.
    pub async fn choose(&self, cluster: &Cluster) -> anyhow::Result<Option<ImageSource>> {
        if let Some(prefix) = &self.registry {
            return Ok(Some(self.in_registry(prefix)));
        }
        let released = RELEASED_IMAGE.filter(|image| !image.is_empty() && self.binary.is_none());
        match self.image.as_deref().or(released) {
            Some(image) => Ok(Some(ImageSource::Ready(image.into()))),
            None => Ok(local_registry(cluster).await?.or_else(|| loader(&cluster.context))),
        }
    }
}

/// The registry that a local cluster advertises, as KEP-1755 describes.
async fn local_registry(cluster: &Cluster) -> anyhow::Result<Option<ImageSource>> {
    let advert = cluster.get(&types::CONFIG_MAP.at("kube-public", "local-registry-hosting")).await;
    let (advert, arena) = (advert.tolerate(&[ApiError::FORBIDDEN])?.flatten().unwrap_or_default(), Bump::new());
    let hosting = yaml::parse(&arena, text(&advert["data"]["localRegistryHosting.v1"]), 0)
        .map(|tree| tree.root)
        .unwrap_or_default();
    Ok(hosting.get("host").as_str().map(|host| ImageSource::Registry {
        push_to: host.into(),
        pull_from: hosting.get("hostFromContainerRuntime").as_str().unwrap_or(host).into(),
        allows_http: true,
    }))
}

fn loader(context: &str) -> Option<ImageSource> {
    let words: &[&str] = match context.split_once('-') {
        Some(("kind", name)) => &["kind", "load", "image-archive", "--name", name],
        Some(("k3d", name)) => &["k3d", "image", "import", "--cluster", name],
        _ if context.starts_with("minikube") => &["minikube", "image", "load", "--profile", context],
        _ => return None,
    };
    Some(ImageSource::Loader(words.iter().map(ToString::to_string).collect()))
}

impl Installer<'_> {
    /// Makes the image available to the nodes, and records it in `hosting`. The cluster's objects are unchanged.
    pub async fn provide_image(
        &self,
        source: &ImageSource,
        options: &ImageOptions,
        hosting: &mut Hosting,
    ) -> anyhow::Result<()> {
        hosting.version = model::VERSION.into();
        if let ImageSource::Ready(image) = source {
            (hosting.image, hosting.architecture) = (image.clone(), None);
            hosting.version = super::version_in_tag(image).into();
            return Ok(());
        }
        self.progress.step("Building the image");
        let executable = Executable::read(options.binary.as_deref())?;
        self.check_nodes_fit(executable.architecture).await?;
        let image = OciImage::build(&executable)?;
        hosting.architecture = Some(executable.architecture.into());
        if let ImageSource::Registry { push_to, pull_from, allows_http } = source {
            self.progress.step(&format!("Pushing the image to {push_to}"));
            registry::push(&image, &format!("{push_to}/{REPOSITORY}"), *allows_http).await?;
            hosting.image = format!("{pull_from}/{REPOSITORY}@{}", image.manifest.digest);
        } else if let ImageSource::Loader(command) = source {
            self.progress.step(&format!("Loading the image with {}", command[0]));
            load(&image, command)?;
            hosting.image = image.local_name();
        }
        Ok(())
    }

    async fn check_nodes_fit(&self, architecture: &str) -> anyhow::Result<()> {
        let nodes = self.cluster.list(&ResourceType::of(Kind::Node).at("", ""), Selection::default()).await;
        let platform = |node: &serde_json::Value| {
            let labels = &node["metadata"]["labels"];
            format!("{}/{}", text(&labels["kubernetes.io/os"]), text(&labels["kubernetes.io/arch"]))
        };
        let platforms: std::collections::BTreeSet<String> =
            nodes.tolerate(&[ApiError::FORBIDDEN])?.iter().flatten().map(platform).collect();
        // A cluster with no nodes yet may get them once there is a Pod to run.
        ensure!(
            platforms.is_empty() || platforms.contains(&format!("linux/{architecture}")),
            "the binary is for linux/{architecture}, and the nodes are {}. Pass a build for them with --binary, or an \
             image with --image",
            Vec::from_iter(platforms).join(", ")
        );
        Ok(())
    }
}

fn load(image: &OciImage, command: &[String]) -> anyhow::Result<()> {
    let archive = tempfile::Builder::new().suffix(".tar").tempfile()?;
    image.write_archive(archive.as_file())?;
    let (program, otherwise) = (&command[0], "Or push the image to a registry with --registry");
    let run = Command::new(program).args(&command[1..]).arg(archive.path()).stdin(Stdio::null()).output();
    let output = run.with_context(|| format!("cannot run {program} to load the image. Add it to PATH. {otherwise}"))?;
    ensure!(
        output.status.success(),
        "{program} could not load the image: {}\n{otherwise}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
