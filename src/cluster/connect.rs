//! Choosing a cluster, with kubectl's flags and with az's.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use model::text::{did_you_mean, parse_duration};

use super::{Cluster, Manners};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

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

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).ok_or("give a duration such as 10s or 2m")?;
    Ok(if timeout.is_zero() { Duration::MAX } else { timeout })
}

impl ConnectionOptions {
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let (mut config, context) = self.load().await?;
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config)
            .with_context(|| format!("cannot use the credentials of context {context}"))?;
        Ok(Cluster {
            client,
            timeout: self.request_timeout.unwrap_or(DEFAULT_TIMEOUT),
            manners: Manners::PROMPT,
            server,
            context,
        })
    }

    pub fn in_context(&self, name: &str) -> Self {
        Self { context: Some(name.into()), ..self.clone() }
    }

    pub fn context_names(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.read_kubeconfig()?.contexts.into_iter().map(|context| context.name).collect())
    }

    /// What to call the cluster, even where it cannot be reached.
    pub fn context_name(&self) -> String {
        let chosen = self.context.clone().or_else(|| self.cluster.clone());
        chosen.or_else(|| self.read_kubeconfig().ok()?.current_context).unwrap_or_else(|| "in-cluster".into())
    }

    /// As in kubectl, a file that `KUBECONFIG` names need not exist.
    fn read_kubeconfig(&self) -> anyhow::Result<Kubeconfig> {
        let files: Vec<PathBuf> =
            match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
                (Some(file), _) => vec![file.clone()],
                (None, Some(list)) => std::env::split_paths(&list).filter(|file| file.exists()).collect(),
                (None, None) => std::env::home_dir()
                    .map(|home| home.join(".kube/config"))
                    .filter(|file| file.exists())
                    .into_iter()
                    .collect(),
            };
        files.iter().try_fold(Kubeconfig::default(), |merged, file| {
            let next = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
            // The parser's own message quotes the file, credentials included.
            next.map_err(|error| match error {
                kube::config::KubeconfigError::ReadConfig(cause, _) => {
                    anyhow!("cannot read the kubeconfig {}: {cause}", file.display())
                }
                _ => anyhow!("{} is not a valid kubeconfig; `kubectl config view` says why", file.display()),
            })
        })
    }

    async fn load(&self) -> anyhow::Result<(Config, String)> {
        let mut kubeconfig = self.read_kubeconfig()?;
        let mut options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        if let Some((group, name)) = self.aks_cluster()? {
            options.context = Some(aks_context(&kubeconfig, &group, &name, self.context.as_deref())?);
            options.cluster = None;
        }
        let Some(context) =
            options.context.clone().or(kubeconfig.current_context.take()).filter(|name| !name.is_empty())
        else {
            let in_cluster =
                Config::incluster().ok().filter(|_| options.cluster.is_none() && self.kubeconfig.is_none());
            let advice = "no cluster is chosen: set KUBECONFIG, or pass --kubeconfig or --context";
            return Ok((in_cluster.context(advice)?, "in-cluster".into()));
        };
        let names = kubeconfig.contexts.iter().map(|named| named.name.as_str());
        ensure!(
            names.clone().any(|name| name == context),
            "the kubeconfig has no context {context:?}.{}",
            did_you_mean(&context, names)
        );
        if let Some(user) = &options.user {
            ensure!(
                kubeconfig.auth_infos.iter().any(|named| named.name == *user),
                "the kubeconfig has no user {user:?}"
            );
        }
        options.context = Some(context.clone());
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        Ok((config.with_context(|| format!("cannot use the context {context}"))?, context))
    }

    fn aks_cluster(&self) -> anyhow::Result<Option<(String, String)>> {
        let Some(id) = self.cluster.as_ref().filter(|id| id.to_ascii_lowercase().starts_with("/subscriptions/")) else {
            return Ok(self.aks.clone());
        };
        let segments: Vec<&str> = id.split('/').collect();
        let after = |key: &str| {
            segments.windows(2).find(|pair| pair[0].eq_ignore_ascii_case(key)).map(|pair| pair[1].to_owned())
        };
        let found = after("resourceGroups").zip(after("managedClusters"));
        found.map(Some).context(
            "an AKS resource ID has the form \
             /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ContainerService/managedClusters/NAME",
        )
    }
}

/// The context that `az aks get-credentials` wrote. Never the current one by default: that could be any cluster.
fn aks_context(kubeconfig: &Kubeconfig, group: &str, name: &str, named: Option<&str>) -> anyhow::Result<String> {
    for role in ["clusterUser", "clusterAdmin"] {
        let user = format!("{role}_{group}_{name}");
        let mut candidates = kubeconfig.contexts.iter().filter(|entry| named.is_none_or(|named| named == entry.name));
        let found = candidates.find(|entry| {
            entry.context.as_ref().is_some_and(|context| {
                context.cluster.eq_ignore_ascii_case(name)
                    && context.user.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&user))
            })
        });
        if let Some(entry) = found {
            return Ok(entry.name.clone());
        }
    }
    bail!(
        "no kubeconfig context is for the AKS cluster {name} in the resource group {group}. Run `az aks \
         get-credentials --resource-group {group} --name {name}`"
    )
}
