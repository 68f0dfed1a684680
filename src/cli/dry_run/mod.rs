//! `dry-run`: its flags, and what its checks of files and of live objects share.

mod files;
mod live;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use admission::config::{Configuration, Fields};
use anyhow::{bail, ensure};
use cluster::{Cluster, ConnectionOptions};
use kubewarden::is_group;
use kubewarden_host::Modules;
use report::{Format, Report};
use scan::groups::{GroupFiles, GroupOptions, PolicyGroups};
use scan::{Purpose, ResultOptions, installed_fields};
use source::{Diagnostic, Document, Inputs, parse_all};

use super::config_flags::ConfigFlags;
use super::present::Presentation;
use super::{Exit, block_on, modules, terminal};

/// Check files or live objects, and show what the cluster would do with them
///
/// Files are judged at Enforce unless a level is given, and no cluster is contacted without --from-cluster or --live.
/// Exits with 1 when something is denied, and with 2 when anything could not be read.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards dry-run manifests/ --pss-level Restricted
  kubectl safeguards dry-run --helm charts/shop --values prod.yaml -o sarif
  kubectl safeguards dry-run web.yaml --from-cluster --diff
  kubectl safeguards dry-run --live deployments -A")]
pub struct DryRun {
    /// Files and folders; - is stdin
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A file or folder, as in kubectl; can be repeated
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Folders are always read recursively; accepted as in kubectl
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    /// A folder to render with `kubectl kustomize`
    #[arg(short, long, value_name = "DIR")]
    kustomize: Vec<PathBuf>,
    /// A chart to render with `helm template`
    #[arg(long, value_name = "CHART")]
    helm: Option<PathBuf>,
    /// A values file for --helm; can be repeated
    #[arg(long, value_name = "FILE", requires = "helm")]
    values: Vec<PathBuf>,
    /// A value for --helm; can be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "helm")]
    set: Vec<String>,
    /// Policy groups to judge by, beside those among the inputs: a file or a folder. Can be repeated
    #[arg(long, value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Judge the files with the cluster's configuration, policy groups, Services, LimitRanges and stored objects
    #[arg(long)]
    from_cluster: bool,
    /// Judge live objects as if they were submitted anew
    #[arg(long, value_name = "TYPE[/NAME]", num_args = 0..=1, default_missing_value = "",
          conflicts_with_all = ["paths", "filename", "kustomize", "helm", "from_cluster", "fix"])]
    live: Option<String>,
    /// The namespace of objects that name none, or to look in with --live
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// With --live: every namespace, and Nodes and StorageClasses
    #[arg(short = 'A', long, requires = "live", conflicts_with = "namespace")]
    all_namespaces: bool,
    /// With --live: a label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", requires = "live")]
    selector: Option<String>,

    #[command(flatten)]
    presentation: Presentation,
    /// Show the mutations as a diff
    #[arg(long, help_heading = "Output")]
    diff: bool,
    /// Write the mutations into the files
    #[arg(long, help_heading = "Output")]
    fix: bool,
    /// Print the strictest Pod Security label that each namespace could have today
    #[arg(long, conflicts_with_all = ["diff", "fix", "strict", "selector"], help_heading = "Output")]
    suggest_pss: bool,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    connection: ConnectionOptions,
    /// Read once, since they may be pipes.
    #[arg(skip)]
    policy_files: OnceLock<Inputs>,
}

impl DryRun {
    pub(super) fn run(mut self) -> anyhow::Result<Exit> {
        self.paths.append(&mut self.filename);
        let has_files = !self.paths.is_empty() || !self.kustomize.is_empty() || self.helm.is_some();
        self.config.refuse_paths(has_files || self.live.is_some())?;
        ensure!(
            has_files || self.live.is_some(),
            "name what to check: a file, a folder, -f - for stdin, -k, --helm or --live"
        );
        let is_plain_format = matches!(self.presentation.output, Format::Text | Format::Json | Format::Yaml);
        ensure!(
            is_plain_format || !(self.diff || self.suggest_pss),
            "--diff and --suggest-pss need -o text, json or yaml"
        );
        ensure!(
            !self.suggest_pss || self.live.as_ref().is_none_or(String::is_empty),
            "--suggest-pss looks at whole namespaces: name no type"
        );
        self.config = std::mem::take(&mut self.config).load()?;
        match &self.live {
            Some(objects) => block_on(self.check_live(objects)),
            None if self.from_cluster => block_on(async {
                let cluster = self.connection.connect().await?;
                self.check_files(&self.installed_configuration(&cluster).await?, Some(&cluster)).await
            }),
            None => {
                let config = safeguards::configuration(&self.config.apply(&Fields::new())?)?;
                // Nothing is awaited without a cluster, so this needs no runtime.
                futures::FutureExt::now_or_never(self.check_files(&config, None)).unwrap_or(Ok(Exit::Error))
            }
        }
    }

    async fn installed_configuration(&self, cluster: &Cluster) -> anyhow::Result<Configuration> {
        let mut notes = Vec::new();
        let base = installed_fields(cluster, &mut notes).await?.unwrap_or_default();
        if !self.presentation.quiet {
            for note in notes {
                terminal::note(&format!("{}: {note}", cluster.context));
            }
        }
        Ok(safeguards::configuration(&self.config.apply(&base)?)?)
    }

    /// The cluster's, those of --policies, and those among the files.
    async fn groups(
        &self,
        config: &Configuration,
        cluster: Option<&Cluster>,
        files: Option<&[Document<'_, '_>]>,
        namespace: &str,
    ) -> anyhow::Result<PolicyGroups> {
        let named = self.policy_files.get_or_init(|| Inputs::read(&self.policies));
        let mut arenas = Vec::new();
        let parsed = parse_all(&named.sources, &mut arenas, &|_| {});
        let has_group =
            self.policies.is_empty() || parsed.nodes().any(|node| is_group(node.str("apiVersion"), node.str("kind")));
        let advice = "--policies takes ClusterAdmissionPolicyGroup and AdmissionPolicyGroup resources";
        if let Some(error) = named.errors.iter().chain(&parsed.errors).next() {
            bail!("{error}{}", if has_group { String::new() } else { format!("\n{advice}") });
        }
        ensure!(has_group, "no policy group was found: {advice}");
        let files = GroupFiles { policies: &parsed.documents, checked: files, default_namespace: namespace };
        Ok(PolicyGroups::gather(group_options(config, cluster, &modules::for_command()?), files).await?)
    }

    fn result_options(&self) -> ResultOptions {
        ResultOptions { with_manifest: self.presentation.output == Format::Manifests, with_diff: self.diff }
    }

    fn present(&self, mut report: Report) -> anyhow::Result<Exit> {
        if report.results.is_empty() && report.errors.is_empty() {
            report.errors.push(Diagnostic::general("no Kubernetes object was found, so nothing was checked"));
        }

        let exit = self.presentation.present(&report, true);
        // The process ends next. Freeing a large report piece by piece would only delay that.
        std::mem::forget(report);
        exit
    }
}

fn group_options<'o>(
    config: &'o Configuration,
    cluster: Option<&'o Cluster>,
    modules: &'o Arc<Modules>,
) -> GroupOptions<'o> {
    GroupOptions { config, cluster, modules, purpose: Purpose::DryRun, only: &[] }
}
