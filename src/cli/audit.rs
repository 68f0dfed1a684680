//! `audit`

use std::sync::Arc;

use admission::Verdict;
use admission::config::{Configuration, Fields};
use admission::rule::Rule;
use anyhow::ensure;
use cluster::{ApiError, ConnectionOptions, IgnoreStatus};
use indicatif::ProgressBar;
use install::platform_namespaces;
use kubewarden_host::Modules;
use report::{Compliance, Format, Report};
use scan::audit::ClusterAudit;
use scan::{Purpose, Selector, installed_fields, namespace_names};
use source::Diagnostic;

use super::config_flags::{ConfigFlags, SYSTEM_EXCLUDED, parse_rule_or_name};
use super::present::Presentation;
use super::{Exit, modules, terminal};

/// Report how compliant one or more clusters are. It only reads, and needs nothing installed
///
/// Objects are judged as they are stored, by the installed configuration or else at Enforce, with any flags on top.
/// Exits with 1 when something would be denied, and with 2 when anything could not be read.
#[derive(clap::Args)]
#[command(
    mut_arg("rule", |rule| rule.value_parser(parse_rule_or_name).value_name("RULE[=LEVEL]").help(
        "Count and list only this rule or group/NAME; with =LEVEL, set its level instead. Can be repeated"
    )),
    after_help = "Examples:
  kubectl safeguards audit --pss-level Baseline
  kubectl safeguards audit -n shop --rule probes
  kubectl safeguards audit --all-contexts -o html > compliance.html
  kubectl safeguards audit --contexts staging,production --fail-under 90"
)]
pub struct Audit {
    /// Only this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Every namespace, and Nodes and StorageClasses [default]
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// A label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Several kubeconfig contexts, side by side
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with_all = ["context", "cluster"])]
    contexts: Vec<String>,
    /// Every context in the kubeconfig
    #[arg(long, conflicts_with_all = ["contexts", "context", "cluster"])]
    all_contexts: bool,
    #[command(flatten)]
    presentation: Presentation,
    /// Exit with 1 only if a smaller share than this complies, in any cluster
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, conflicts_with = "strict", help_heading = "Output")]
    fail_under: Option<f64>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    connection: ConnectionOptions,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a number from 0 to 100")
}

impl Audit {
    pub(super) async fn run(mut self) -> anyhow::Result<Exit> {
        ensure!(
            self.presentation.output != Format::Manifests,
            "an audit changes nothing; `dry-run --live -o manifests` prints objects"
        );
        self.config = std::mem::take(&mut self.config).load()?;
        safeguards::configuration(&self.config.apply(&Fields::new())?)?;
        let targets = self.targets()?;
        let modules = modules::for_command()?;
        let command = Arc::new(self);
        let bar = terminal::object_bar("Auditing");
        // A thread for each, so that a cluster which is slow or dead holds up no other.
        let start = |connection: ConnectionOptions| {
            let command = command.clone();
            let modules = modules.clone();
            let bar = bar.clone();
            tokio::task::spawn_blocking(move || {
                let outcome = tokio::runtime::Handle::current().block_on(command.audit(&connection, &modules, &bar));
                (connection.context_name(), outcome)
            })
        };
        let mut report = Report::default();
        for (name, outcome) in futures::future::try_join_all(targets.into_iter().map(start)).await? {
            report.add_cluster(&name, outcome.map_err(|error| Diagnostic::general(format!("{error:#}"))));
        }
        bar.finish_and_clear();

        let falls_short =
            command.fail_under.map(|least| Compliance::of(&report).clusters.iter().any(|it| it.share.is_below(least)));
        let lists_findings = command.presentation.verbose || !command.config.only_rules().is_empty();
        Ok(match (command.presentation.present(&report, lists_findings)?, falls_short) {
            (Exit::Error, _) => Exit::Error,
            (_, Some(true)) => Exit::Denied,
            (_, Some(false)) => Exit::Success,
            (exit, None) => exit,
        })
    }

    fn targets(&self) -> anyhow::Result<Vec<ConnectionOptions>> {
        let mut names = self.contexts.clone();
        if self.all_contexts {
            names.extend(self.connection.context_names()?);
            ensure!(!names.is_empty(), "the kubeconfig has no contexts: set KUBECONFIG, or pass --kubeconfig");
        }
        let is_first = |(index, name): &(usize, &String)| !names[..*index].contains(name);
        let target = |(_, name): (usize, &String)| self.connection.in_context(name);
        let targets: Vec<ConnectionOptions> = names.iter().enumerate().filter(is_first).map(target).collect();
        Ok(if targets.is_empty() { vec![self.connection.clone()] } else { targets })
    }

    async fn audit(
        &self,
        connection: &ConnectionOptions,
        modules: &Arc<Modules>,
        bar: &ProgressBar,
    ) -> anyhow::Result<(Report<'static>, Configuration)> {
        let cluster = &connection.connect().await?;
        let mut notes = Vec::new();
        let base = match installed_fields(cluster, &mut notes).await? {
            Some(installed) => installed,
            // What `create` would exclude.
            None => {
                let names = namespace_names(cluster).await.ignore_status(&[ApiError::FORBIDDEN])?.unwrap_or_default();
                Fields::from_iter([(SYSTEM_EXCLUDED.into(), platform_namespaces(&names).into())])
            }
        };
        let config = safeguards::configuration(&self.config.apply(&base)?)?;
        let only = &self.config.only_rules();
        let is_off = |name: &&String| {
            Rule::find(name, safeguards::all_rules()).is_ok_and(|rule| !safeguards::is_checked(rule, &config))
        };
        if let Some(rule) = only.iter().find(is_off) {
            anyhow::bail!(
                "the configuration does not check {rule}; see --pss-level, --allowed-images and --rule RULE=LEVEL"
            );
        }
        let [namespace, labels] = [&self.namespace, &self.selector].map(|flag| flag.as_deref().unwrap_or_default());
        let audit = ClusterAudit {
            cluster,
            config: &config,
            modules,
            selector: Selector { namespace, labels, objects: "" },
            only,
            purpose: Purpose::Audit,
        };
        let mut report = audit.run(&|read, found| terminal::advance(bar, read, found)).await?;
        if self.fail_under.is_some() && report.results.iter().all(|result| result.verdict == Verdict::Excluded) {
            report.errors.push(Diagnostic::general("nothing was judged, so there is no share for --fail-under"));
        }
        report.notes.extend(notes.into_iter().map(Diagnostic::general));
        Ok((report, config))
    }
}
