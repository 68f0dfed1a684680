//! Audits one cluster, for the `audit` command and for the webhook's own passes.

use std::sync::Arc;

use anyhow::ensure;

use super::groups::{Groups, Setting};
use super::live::LiveScan;
use super::{Extras, Purpose, Selector};
use crate::cluster::{ApiError, Cluster, ResourceType, Tolerate};
use crate::config::Policy;
use crate::host::Modules;
use crate::model::kind::{Kind, classify, group_of};
use crate::model::rule::Rule;
use crate::report::{ObjectResult, Report};

pub struct ClusterAudit<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub modules: &'a Arc<Modules>,
    pub selector: Selector<'a>,
    /// Rules and `group/NAME`s. With none, all count.
    pub only: &'a [String],
    pub purpose: Purpose,
}

impl ClusterAudit<'_> {
    pub async fn run(&self, on_page: &dyn Fn(usize, usize)) -> anyhow::Result<Report<'static>> {
        let Self { cluster, policy, modules, selector, only, purpose } = *self;
        if !selector.namespace.is_empty() {
            // A mistyped name would otherwise pass as a namespace with nothing wrong in it.
            let address = ResourceType::of(Kind::Namespace).at("", selector.namespace);
            let found = cluster.get(&address).await.tolerate(&[ApiError::FORBIDDEN])?;
            ensure!(found.is_none_or(|found| found.is_some()), "there is no {address}");
        }
        let setting = Setting { policy, cluster: Some(cluster), modules, has_files: false, purpose, only };
        let groups = Groups::gather(setting, &[], selector.namespace).await?;
        let scan = LiveScan {
            cluster,
            policy,
            groups: Some(&groups),
            selector,
            purpose,
            extras: Extras::default(),
            starts_standing_in: false,
        };
        let mut report = scan.run(on_page, &mut |_, _, _| {}).await?;
        if !only.is_empty() {
            report.results.retain_mut(|result| self.narrow(result));
        }
        Ok(report)
    }

    /// Keeps the chosen rules' findings. Returns whether they judge the object at all, or it would count as compliant.
    fn narrow(&self, result: &mut ObjectResult) -> bool {
        result.retain(|finding| self.only.iter().any(|name| name == finding.rule.name()));
        let (kind, _) = classify(group_of(&result.api_version), &result.kind, &self.policy.custom_kinds);
        let judges =
            |name: &String| name.parse::<Rule>().map_or(result.is_judged_by_group, |rule| rule.can_judge(kind));
        !result.findings.is_empty() || self.only.iter().any(judges)
    }
}
