//! `dry-run` for files, kustomizations and charts, with `--fix`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use admission::cluster_state::ClusterState;
use admission::config::Configuration;
use admission::{Context, Snapshot};
use cluster::Cluster;
use model::text::printable;
use report::Report;
use scan::files::FileScan;
use scan::suggestion::Suggestions;
use scan::{StoredObjects, User};
use signal_hook::consts::{SIGINT, SIGTERM};
use source::fix::{self, Rewrite, Saved};
use source::{Diagnostic, HelmChart, Inputs, parse_all};

use super::DryRun;
use crate::{Exit, prompt, suggest, terminal};

/// `--fix` judges the files again once it has changed them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    First,
    AfterFix,
}

impl DryRun {
    pub(super) async fn check_files(&self, config: &Configuration, cluster: Option<&Cluster>) -> anyhow::Result<Exit> {
        let namespace = self.namespace.as_deref().or(cluster.map(Cluster::default_namespace)).unwrap_or("default");
        let mut inputs = Inputs::read(&self.paths);
        for folder in &self.kustomize {
            inputs.render_kustomization(folder);
        }
        if let Some(chart) = &self.helm {
            inputs.render_chart(&HelmChart { chart, values: &self.values, settings: &self.set, namespace });
        }
        if self.suggest_pss {
            let mut cluster_state = ClusterState::default();
            if let Some(cluster) = cluster {
                cluster_state.server_minor = cluster.server_minor().await?;
            }
            let (suggestions, errors) = Suggestions::for_files(
                &inputs,
                namespace,
                &Context::new(config, &Snapshot::new(cluster_state), &bumpalo::Bump::new()),
            );
            return suggest::print(
                &suggestions,
                &errors,
                config.spec.pod_security_standards_version,
                self.presentation.output,
            );
        }
        let (mut report, rewrites) = self.parse_and_scan(&inputs, config, namespace, cluster, Pass::First).await?;
        if !self.fix {
            return self.present(report);
        }
        let saved = save_whole_files(&rewrites, &inputs)?;
        for diagnostic in &saved.left_alone {
            terminal::warning(&printable(&diagnostic.to_string()));
        }
        if !self.presentation.quiet {
            for file in &saved.files {
                terminal::say(&format!("Fixed {}", printable(file)));
            }
        }
        let diffs: Vec<Option<String>> = report.results.iter_mut().map(|result| result.diff.take()).collect();
        // What is left is reported on the lines that it is on now.
        inputs.reread(&saved.files);
        inputs.errors.extend(saved.errors);
        let (mut report, _) = self.parse_and_scan(&inputs, config, namespace, cluster, Pass::AfterFix).await?;
        for (result, diff) in report.results.iter_mut().zip(diffs) {
            result.diff = diff;
        }
        self.present(report)
    }

    async fn parse_and_scan<'s>(
        &self,
        inputs: &'s Inputs,
        config: &Configuration,
        namespace: &str,
        cluster: Option<&Cluster>,
        pass: Pass,
    ) -> anyhow::Result<(Report<'s>, Vec<Rewrite<'s>>)> {
        let bar = terminal::byte_bar(inputs.sources.iter().map(|source| source.text.len()).sum());
        let mut arenas = Vec::new();
        let mut parsed = parse_all(&inputs.sources, &mut arenas, &|bytes| bar.inc(bytes as u64));
        parsed.errors.extend_from_slice(&inputs.errors);
        parsed.notes.extend_from_slice(&inputs.notes);
        parsed.skipped += inputs.skipped;
        let groups = &self.groups(config, cluster, Some(&parsed.documents), namespace).await?;
        let mut read_errors: Vec<Diagnostic> = Vec::new();
        let (stored, cluster_state) = match cluster {
            Some(cluster) => {
                StoredObjects::fetch(cluster, config, groups, parsed.nodes(), namespace, &mut read_errors).await?
            }
            None => (StoredObjects::default(), ClusterState::default()),
        };
        parsed.errors.append(&mut read_errors);
        let user = &match cluster {
            Some(cluster) => User::of(cluster).await?,
            None => User::impersonated(&self.connection),
        };
        let mut options = self.result_options();
        options.with_diff &= pass == Pass::First;
        let wants_rewrites = self.fix && pass == Pass::First;
        let scan = FileScan {
            config,
            default_namespace: namespace,
            user,
            cluster,
            stored: &stored,
            groups,
            options,
            wants_rewrites,
        };
        Ok(scan.run(parsed, cluster_state))
    }
}

/// Ctrl-C takes effect between files, so that it leaves none half written and no temporary one behind.
fn save_whole_files(rewrites: &[Rewrite], inputs: &Inputs) -> anyhow::Result<Saved> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let has_ended = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, has_ended.clone())?;
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    let saved = fix::save(rewrites, &inputs.kustomizations, &is_interrupted);
    has_ended.store(true, Ordering::SeqCst);
    if is_interrupted.load(Ordering::SeqCst) {
        return Err(prompt::Interrupted.into());
    }
    Ok(saved)
}
