//! Audits one cluster, for the `audit` command and for the webhook's own passes.

use std::sync::Arc;

use anyhow::ensure;

use super::Selector;
use super::groups::{Groups, Setting};
use super::live::{LiveScan, Question};
use crate::cluster::{ApiError, Cluster, ResourceType, Tolerate};
use crate::config::Policy;
use crate::engine::Verdict;
use crate::host::Modules;
use crate::model::kind::Kind;
use crate::report::Report;

pub struct ClusterAudit<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub modules: &'a Arc<Modules>,
    pub selector: Selector<'a>,
    /// Rules and `group/NAME`s. With none, all count.
    pub only: &'a [String],
}

impl ClusterAudit<'_> {
    pub async fn run(&self, on_page: &dyn Fn(usize, usize)) -> anyhow::Result<Report<'static>> {
        let Self { cluster, policy, modules, selector, only } = *self;
        if !selector.namespace.is_empty() {
            // A mistyped name would otherwise pass as a namespace with nothing wrong in it.
            let address = ResourceType::of(Kind::Namespace).at("", selector.namespace);
            let found = cluster.get(&address).await.tolerate(&[ApiError::FORBIDDEN])?;
            ensure!(found.is_none_or(|found| found.is_some()), "there is no {address}");
        }
        let setting = Setting { policy, cluster: Some(cluster), modules, has_files: false, is_audit: true, only };
        let groups = Groups::gather(setting, &[], "").await?;
        let scan = LiveScan {
            cluster,
            policy,
            groups: Some(&groups),
            selector,
            question: Question::Stored,
            starts_standing_in: false,
        };
        let mut report = scan.run(on_page, &mut |_, _, _| {}).await?;
        for result in report.results.iter_mut().filter(|result| !only.is_empty() && result.verdict != Verdict::Excluded)
        {
            result.findings.retain(|finding| only.iter().any(|name| name == finding.rule.name()));
            result.verdict = Verdict::of(result.findings.iter().map(|finding| finding.action));
        }
        Ok(report)
    }
}
