//! Audits one cluster, for the `audit` command and for the webhook's own passes.

use std::sync::Arc;

use admission::config::Configuration;
use cluster::{ApiError, Cluster, IgnoreStatus, ResourceType};
use kubewarden_host::Modules;
use model::kind::{Kind, classify, group_of};
use report::{ObjectResult, Report};

use crate::groups::{GroupOptions, PolicyGroups};
use crate::live::{LiveScan, OnPage};
use crate::{Purpose, ResultOptions, ScanError, Selector, explained_rules};

pub struct ClusterAudit<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Configuration,
    pub modules: &'a Arc<Modules>,
    pub selector: Selector<'a>,
    /// Rules and `group/NAME`s. With none, all count.
    pub only: &'a [String],
    pub purpose: Purpose,
}

impl ClusterAudit<'_> {
    pub async fn run(&self, on_page: OnPage<'_>) -> Result<Report<'static>, ScanError> {
        let Self { cluster, config, modules, selector, only, purpose } = *self;
        if !selector.namespace.is_empty() {
            // A mistyped name would otherwise pass as a namespace with nothing wrong in it.
            let address = ResourceType::of(Kind::Namespace).at("", selector.namespace);
            if let Some(None) = cluster.get(&address).await.ignore_status(&[ApiError::FORBIDDEN])? {
                return Err(ScanError::NotFound(address.to_string()));
            }
        }
        let groups =
            &PolicyGroups::stored(GroupOptions { config, cluster: Some(cluster), modules, purpose, only }).await?;
        let options = ResultOptions::default();
        let scan = LiveScan { cluster, config, groups, selector, purpose, options, will_replace_psa_plugin: false };
        let mut report = scan.run(on_page, &mut |_| {}).await?;
        if !only.is_empty() {
            for result in &mut report.results {
                result.retain(|finding| only.iter().any(|name| name == finding.rule.name()));
            }
            // An object that the chosen rules do not judge must not count as compliant.
            report.results.retain(|result| !result.findings.is_empty() || self.chosen_rules_judge(result));
        }
        Ok(report)
    }

    fn chosen_rules_judge(&self, result: &ObjectResult) -> bool {
        let (kind, _) = classify(group_of(&result.api_version), &result.kind, &self.config.custom_kinds);
        self.only.iter().any(|name| match explained_rules().find(|rule| rule.name == name) {
            Some(rule) => rule.judges(kind, &result.api_version, &result.kind),
            None => result.has_custom_policy,
        })
    }
}
