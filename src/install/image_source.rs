//! Where the webhook's image comes from.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use bumpalo::Bump;
use cluster::{ApiError, Cluster, IgnoreStatus, ListOptions, ObjectApi, types};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::ObjectMeta;
use model::image::ImageRef;
use model::yaml;
use registry::{Executable, OciImage};

use crate::hosting::ARCHITECTURE_LABEL;
use crate::{Hosting, ImageError, Installer, ProgressReporter, version_in_tag};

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
    /// An image that the nodes can already pull.
    Ready(String),
    /// A registry to push to. The nodes may know a local registry by another name than this machine does.
    Registry { push_to: String, pull_from: String, allows_http: bool },
    /// The command that loads an archive into a local cluster's nodes. The archive's path is added to it.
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

    /// Returns `None` if the user has to name a registry.
    pub async fn choose(&self, cluster: &Cluster) -> Result<Option<ImageSource>, ApiError> {
        if let Some(prefix) = &self.registry {
            return Ok(Some(self.in_registry(prefix)));
        }
        if let Some(image) = &self.image {
            return Ok(Some(ImageSource::Ready(image.clone())));
        }
        if let Some(image) = RELEASED_IMAGE
            && !image.is_empty()
            && self.binary.is_none()
        {
            return Ok(Some(ImageSource::Ready(image.into())));
        }
        Ok(local_registry(cluster).await?.or_else(|| loader(&cluster.context)))
    }
}

/// The registry that a local cluster advertises, as KEP-1755 describes.
async fn local_registry(cluster: &Cluster) -> Result<Option<ImageSource>, ApiError> {
    let found = ObjectApi::<ConfigMap>::namespaced(cluster, "kube-public", "local-registry-hosting").get().await;
    let config_map = found.ignore_status(&[ApiError::FORBIDDEN])?.flatten().unwrap_or_default();
    let Some(text) = config_map.data.unwrap_or_default().remove("localRegistryHosting.v1") else { return Ok(None) };
    let arena = Bump::new();
    let Ok(tree) = yaml::parse(&arena, &text, 0) else { return Ok(None) };
    Ok(tree.root.get("host").as_str().map(|host| ImageSource::Registry {
        push_to: host.into(),
        pull_from: tree.root.get("hostFromContainerRuntime").as_str().unwrap_or(host).into(),
        allows_http: true,
    }))
}

/// Recognises kind, k3d and minikube by the names that they give their contexts.
fn loader(context: &str) -> Option<ImageSource> {
    let words: &[&str] = match context.split_once('-') {
        Some(("kind", name)) => &["kind", "load", "image-archive", "--name", name],
        Some(("k3d", name)) => &["k3d", "image", "import", "--cluster", name],
        _ if context.starts_with("minikube") => &["minikube", "image", "load", "--profile", context],
        _ => return None,
    };
    Some(ImageSource::Loader(words.iter().map(ToString::to_string).collect()))
}

/// The architecture that the webhook's Pods must keep to, if the image is built for only one.
pub async fn only_architecture(image: &str, is_insecure: bool, progress: &dyn ProgressReporter) -> Option<String> {
    if RELEASED_IMAGE == Some(image) {
        return None;
    }
    match registry::architectures(ImageRef::parse(image)?, is_insecure).await {
        Ok(Some(mut architectures)) => architectures.pop_first().filter(|_| architectures.is_empty()),
        Ok(None) | Err(_) => {
            progress.warn(&format!(
                "cannot read {image} from here, so its Pods are not kept to the Nodes that can run it. That matters \
                 only where Nodes differ in architecture"
            ));
            None
        }
    }
}

impl Installer<'_> {
    /// Makes the image available to the nodes, and records it in `hosting`. The cluster's objects are unchanged.
    pub async fn provide_image(
        &self,
        source: &ImageSource,
        options: &ImageOptions,
        hosting: &mut Hosting,
    ) -> Result<(), ImageError> {
        match source {
            ImageSource::Ready(image) => {
                hosting.image = image.clone();
                hosting.version = version_in_tag(image).into();
                hosting.architecture = only_architecture(image, options.insecure_registry, self.progress).await;
                if let Some(architecture) = &hosting.architecture {
                    self.check_nodes_can_run(architecture).await?;
                }
            }
            ImageSource::Registry { push_to, pull_from, allows_http } => {
                let image = self.build_image(options, hosting).await?;
                self.progress.step(&format!("Pushing the image to {push_to}"));
                registry::push(&image, &format!("{push_to}/{REPOSITORY}"), *allows_http).await?;
                hosting.image = format!("{pull_from}/{REPOSITORY}@{}", image.manifest.digest);
            }
            ImageSource::Loader(command) => {
                let image = self.build_image(options, hosting).await?;
                self.progress.step(&format!("Loading the image with {}", command[0]));
                load(&image, command)?;
                hosting.image = image.local_name();
            }
        }
        Ok(())
    }

    async fn build_image(&self, options: &ImageOptions, hosting: &mut Hosting) -> Result<OciImage, ImageError> {
        self.progress.step("Building the image");
        let executable = Executable::read(options.binary.as_deref())?;
        self.check_nodes_can_run(executable.architecture).await?;
        hosting.version = model::VERSION.into();
        hosting.architecture = Some(executable.architecture.into());
        Ok(OciImage::build(&executable)?)
    }

    async fn check_nodes_can_run(&self, architecture: &str) -> Result<(), ImageError> {
        let platform = |node: ObjectMeta| {
            let labels = node.labels.unwrap_or_default();
            let label = |key: &str| labels.get(key).map_or("", String::as_str);
            format!("{}/{}", label("kubernetes.io/os"), label(ARCHITECTURE_LABEL))
        };
        let listed =
            self.cluster.list_metadata_as(&types::of::<Node>().at("", ""), ListOptions::default(), platform).await;
        let platforms = BTreeSet::from_iter(listed.ignore_status(&[ApiError::FORBIDDEN])?.unwrap_or_default());
        // A cluster with no nodes yet may get them once there is a Pod to run.
        if platforms.is_empty() || platforms.contains(&format!("linux/{architecture}")) {
            return Ok(());
        }
        Err(ImageError::WrongArchitecture { architecture: architecture.into(), platforms: Vec::from_iter(platforms) })
    }
}

fn load(image: &OciImage, command: &[String]) -> Result<(), ImageError> {
    let archive = tempfile::Builder::new().suffix(".tar").tempfile()?;
    image.write_archive(archive.as_file())?;
    let program = command[0].clone();
    match Command::new(&program).args(&command[1..]).arg(archive.path()).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => {
            Err(ImageError::LoaderFailed { program, stderr: String::from_utf8_lossy(&output.stderr).trim().into() })
        }
        Err(source) => Err(ImageError::LoaderMissing { program, source }),
    }
}
