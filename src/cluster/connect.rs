//! Chooses a cluster from kubectl's flags or az's, and connects to it.

use std::path::PathBuf;
use std::time::Duration;

use hyper::Request;
use kube::client::{Body, ClientBuilder};
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use model::text::{did_you_mean, parse_duration};
use tower::util::MapRequestLayer;

use crate::Cluster;
use crate::client::DEFAULT_TIMEOUT;
use crate::credential_plugin::{CredentialPlugin, PluginError};
use crate::kubeconfig::{ContextError, client_config};

/// What messages call the cluster when a Pod's service account is used.
const IN_CLUSTER: &str = "in-cluster";

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot read the kubeconfig {}: {cause}", file.display())]
    UnreadableKubeconfig { file: PathBuf, cause: std::io::Error },
    /// This leaves out the parser's message, which quotes the file and so may quote credentials.
    #[error("{} is not a valid kubeconfig; `kubectl config view` says why", .0.display())]
    InvalidKubeconfig(PathBuf),
    #[error("no cluster is chosen: set KUBECONFIG, or pass --kubeconfig or --context")]
    NoCluster,
    #[error("the kubeconfig has no context {name:?}.{suggestion}")]
    UnknownContext { name: String, suggestion: String },
    #[error("the kubeconfig has no user {0:?}")]
    UnknownUser(String),
    #[error("cannot use the context {context}")]
    InvalidContext { context: String, source: Box<ContextError> },
    #[error(transparent)]
    Plugin(#[from] PluginError),
    #[error("cannot use the credentials of context {context}")]
    InvalidCredentials { context: String, source: Box<kube::Error> },
    #[error(
        "an AKS resource ID has the form \
         /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ContainerService/managedClusters/NAME"
    )]
    InvalidAksId,
    #[error(
        "no kubeconfig context is for the AKS cluster {name} in the resource group {group}. Run `az aks \
         get-credentials --resource-group {group} --name {name}`"
    )]
    NoAksContext { group: String, name: String },
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Choosing the cluster")]
pub struct ConnectionOptions {
    /// The kubeconfig file [default: the files in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster, or an AKS resource ID (/subscriptions/...)
    #[arg(short, long, visible_alias = "managed-cluster", value_name = "NAME|ID")]
    pub cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    pub impersonate: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "impersonate")]
    pub impersonate_groups: Vec<String>,
    /// How long to wait for each request, such as 10s; 0 waits for ever [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    pub request_timeout: Option<Duration>,
    /// An AKS cluster's resource group and name.
    #[arg(skip)]
    pub aks: Option<(String, String)>,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = parse_duration(text).ok_or("give a duration such as 10s or 2m")?;
    Ok(if timeout.is_zero() { Duration::MAX } else { timeout })
}

impl ConnectionOptions {
    pub async fn connect(&self) -> Result<Cluster, ConnectError> {
        let (mut config, context) = self.load()?;
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let plugin = CredentialPlugin::start(&mut config.auth_info)?;
        let authorize = MapRequestLayer::new(move |mut request: Request<Body>| {
            if let Some(plugin) = &plugin {
                plugin.authorize(request.headers_mut());
            }
            request
        });
        let builder = ClientBuilder::try_from(config)
            .map_err(|error| ConnectError::InvalidCredentials { context: context.clone(), source: error.into() })?;
        let client = builder.with_layer(&authorize).build();
        Ok(Cluster {
            timeout: self.request_timeout.unwrap_or(DEFAULT_TIMEOUT),
            ..Cluster::new(client, server, context)
        })
    }

    pub fn in_context(&self, name: &str) -> Self {
        Self { context: Some(name.into()), ..self.clone() }
    }

    pub fn context_names(&self) -> Result<Vec<String>, ConnectError> {
        Ok(self.read_kubeconfig()?.contexts.into_iter().map(|context| context.name).collect())
    }

    /// What to call the cluster, even where it cannot be reached.
    pub fn context_name(&self) -> String {
        let chosen = self.context.clone().or_else(|| self.cluster.clone());
        chosen.or_else(|| self.read_kubeconfig().ok()?.current_context).unwrap_or_else(|| IN_CLUSTER.into())
    }

    fn kubeconfig_files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let mut files: Vec<PathBuf> = match std::env::var_os("KUBECONFIG") {
            Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
            _ => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        // As in kubectl, only a file that is named by the flag has to exist.
        files.retain(|file| file.exists());
        files
    }

    fn read_kubeconfig(&self) -> Result<Kubeconfig, ConnectError> {
        let mut merged = Kubeconfig::default();
        for file in self.kubeconfig_files() {
            merged = match Kubeconfig::read_from(&file).and_then(|next| merged.merge(next)) {
                Ok(merged) => merged,
                Err(KubeconfigError::ReadConfig(cause, _)) => {
                    return Err(ConnectError::UnreadableKubeconfig { file, cause });
                }
                Err(_) => return Err(ConnectError::InvalidKubeconfig(file)),
            };
            // As in kubectl, an empty value leaves the choice to the next file.
            merged.current_context.take_if(|name| name.is_empty());
        }
        Ok(merged)
    }

    /// Returns the client's configuration, and the name of the context that it came from.
    fn load(&self) -> Result<(Config, String), ConnectError> {
        let kubeconfig = self.read_kubeconfig()?;
        let mut options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        if let Some((group, name)) = self.aks_cluster()? {
            options.context = Some(aks_context(&kubeconfig, &group, &name, self.context.as_deref())?);
            options.cluster = None;
        }
        let context = options.context.clone().or_else(|| kubeconfig.current_context.clone()).unwrap_or_default();
        if context.is_empty() {
            if options.cluster.is_some() || self.kubeconfig.is_some() {
                return Err(ConnectError::NoCluster);
            }
            return Ok((Config::incluster().map_err(|_| ConnectError::NoCluster)?, IN_CLUSTER.into()));
        }
        let Some(chosen) = kubeconfig.contexts.iter().find(|named| named.name == context) else {
            let names = kubeconfig.contexts.iter().map(|named| named.name.as_str());
            return Err(ConnectError::UnknownContext { suggestion: did_you_mean(&context, names), name: context });
        };
        if let Some(user) = &options.user
            && !kubeconfig.auth_infos.iter().any(|named| named.name == *user)
        {
            return Err(ConnectError::UnknownUser(user.clone()));
        }
        match client_config(&kubeconfig, &chosen.context.clone().unwrap_or_default(), &options) {
            Ok(config) => Ok((config, context)),
            Err(error) => Err(ConnectError::InvalidContext { context, source: error.into() }),
        }
    }

    /// The resource group and the name, if the flags name an AKS cluster.
    fn aks_cluster(&self) -> Result<Option<(String, String)>, ConnectError> {
        let Some(id) = self.cluster.as_ref().filter(|id| id.to_ascii_lowercase().starts_with("/subscriptions/")) else {
            return Ok(self.aks.clone());
        };
        let segment_after = |key: &str| {
            let value = id.split('/').skip_while(|segment| !segment.eq_ignore_ascii_case(key)).nth(1);
            value.map(String::from).ok_or(ConnectError::InvalidAksId)
        };
        Ok(Some((segment_after("resourceGroups")?, segment_after("managedClusters")?)))
    }
}

/// Finds the context that `az aks get-credentials` wrote. It never falls back to the current context, which could be
/// any cluster. With `only`, it considers just the context of that name.
fn aks_context(kubeconfig: &Kubeconfig, group: &str, name: &str, only: Option<&str>) -> Result<String, ConnectError> {
    for role in ["clusterUser", "clusterAdmin"] {
        let wanted_user = format!("{role}_{group}_{name}");
        for named in &kubeconfig.contexts {
            if only.is_none_or(|only| only == named.name)
                && let Some(context) = &named.context
                && context.cluster.eq_ignore_ascii_case(name)
                && context.user.as_ref().is_some_and(|user| user.eq_ignore_ascii_case(&wanted_user))
            {
                return Ok(named.name.clone());
            }
        }
    }
    Err(ConnectError::NoAksContext { group: group.into(), name: name.into() })
}
