//! `dry-run --live`

use scan::groups::PolicyGroups;
use scan::live::{LiveScan, Visit};
use scan::suggestion::Suggestions;
use scan::{Purpose, Selector};

use super::{DryRun, group_options};
use crate::{Exit, modules, suggest, terminal};

impl DryRun {
    pub(super) async fn check_live(&self, objects: &str) -> anyhow::Result<Exit> {
        let cluster = self.connection.connect().await?;
        let config = self.installed_configuration(&cluster).await?;
        let namespace =
            if self.all_namespaces { "" } else { self.namespace.as_deref().unwrap_or(cluster.default_namespace()) };
        let selector = Selector { namespace, labels: self.selector.as_deref().unwrap_or_default(), objects };
        let groups = if self.suggest_pss {
            PolicyGroups::none(group_options(&config, None, &modules::for_command()?))
        } else {
            self.groups(&config, Some(&cluster), None, cluster.default_namespace()).await?
        };
        let scan = LiveScan {
            cluster: &cluster,
            config: &config,
            groups: &groups,
            selector,
            purpose: Purpose::DryRun,
            options: self.result_options(),
            will_replace_psa_plugin: false,
        };
        let counter = terminal::object_bar("Reading the cluster");
        let mut suggestions = Suggestions::default();
        let mut suggest = |Visit { object, result, context, .. }: Visit| {
            if self.suggest_pss {
                suggestions.add(object, &result.namespace, format!("{} {}", result.kind, result.name), context);
            }
        };
        let report = scan.run(&|read, found| terminal::advance(&counter, read, found), &mut suggest).await?;
        drop(counter);
        if self.suggest_pss {
            suggest::print(
                &suggestions,
                &report.errors,
                config.spec.pod_security_standards_version,
                self.presentation.output,
            )
        } else {
            self.present(report)
        }
    }
}
