//! Which workloads a policy group would strand, if it were applied.

use std::sync::Arc;
use std::time::Instant;

use admission::Chain;
use admission::config::Configuration;
use admission::matching::{ResourceRule, RuleOperation};
use cluster::Cluster;
use kubewarden::{Group, GroupMode};
use kubewarden_host::Modules;

use crate::groups::{GroupOptions, PolicyGroups, may_run_in_webhook};
use crate::live::{LiveScan, Visit};
use crate::preview::{makes_more_pods, next_pods, refusing_rules};
use crate::{Purpose, ResultOptions, ScanError, Selector, policies};

/// What controllers create on the way from a workload to its Pods, by API group.
const MADE_BY_CONTROLLERS: [(&str, &str); 4] =
    [("", "pods"), ("", "persistentvolumeclaims"), ("apps", "replicasets"), ("batch", "jobs")];

pub struct GroupChange {
    /// `None` for a new group.
    pub old: Option<Group>,
    pub new: Group,
}

impl GroupChange {
    /// If this is false, the cluster need not be read.
    pub fn can_strand(&self) -> bool {
        let judges_a_controller = |rule: &ResourceRule| {
            rule.covers_operation(RuleOperation::Create)
                && MADE_BY_CONTROLLERS
                    .iter()
                    .any(|(group, resource)| rule.covers_group(group) && rule.covers_resource(resource))
        };
        self.new.spec.mode == GroupMode::Protect && self.new.spec.rules.iter().any(judges_a_controller)
    }

    /// Calls `on_stranded` with each workload as it is found, perhaps more than once. Returns whether every workload
    /// was judged before the deadline.
    pub async fn preview(
        self,
        cluster: &Cluster,
        config: &Configuration,
        modules: &Arc<Modules>,
        deadline: Instant,
        mut on_stranded: impl FnMut(String),
    ) -> Result<bool, ScanError> {
        let namespace = self.new.tenant().unwrap_or_default().to_owned();
        if !may_run_in_webhook(&self.new) {
            return Ok(false);
        }
        let options = GroupOptions { config, cluster: Some(cluster), modules, purpose: Purpose::Preview, only: &[] };
        let Ok(new_groups) = PolicyGroups::of_one(options, self.new) else { return Ok(false) };
        let old_groups = self.old.filter(may_run_in_webhook).and_then(|old| PolicyGroups::of_one(options, old).ok());
        let old_groups = old_groups.unwrap_or_else(|| PolicyGroups::none(options));
        let old_policies = policies::of_cluster(&old_groups);
        let new_policies = policies::of_cluster(&new_groups);

        let mut has_judged_all = true;
        let mut compare = |visit: Visit| {
            if !makes_more_pods(visit.object) {
                return;
            }
            if Instant::now() > deadline {
                has_judged_all = false;
                return;
            }
            let is_refused_by = |chain: Chain| {
                next_pods(chain, &visit, visit.context).is_ok_and(|pods| !refusing_rules(pods).is_empty())
            };
            if is_refused_by(Chain(&new_policies)) && !is_refused_by(Chain(&old_policies)) {
                on_stranded(visit.result.name_in_full());
            }
        };
        let scan = LiveScan {
            cluster,
            config,
            groups: &PolicyGroups::none(options),
            selector: Selector { namespace: &namespace, ..Selector::default() },
            purpose: Purpose::Preview,
            options: ResultOptions::default(),
            will_replace_psa_plugin: false,
        };
        let Ok(report) = tokio::time::timeout_at(deadline.into(), scan.run(&|_, _| {}, &mut compare)).await else {
            return Ok(false);
        };
        Ok(report?.errors.is_empty() && has_judged_all && new_groups.errors().is_empty())
    }
}
