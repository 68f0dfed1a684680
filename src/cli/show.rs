//! `show`

use cluster::DeploymentSafeguards;
use install::health::Health;

use super::output::Output;
use super::target::Target;
use super::{Exit, describe};

/// Show the configuration and check the webhook's health
///
/// Exits with 2 where nothing is installed or a check finds a fault.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards show
  kubectl safeguards show --resource-group shop --name production -o json")]
pub struct Show {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub(super) async fn run(self) -> anyhow::Result<Exit> {
        let cluster = self.target.connect().await?;
        let settings = DeploymentSafeguards::require(&cluster).await?;
        let health = Health::check(&cluster, &settings).await?;
        let spec = describe::spec_in_force(&settings);
        let mut data = describe::as_data(&spec, health.provisioning);
        data["health"] = serde_json::json!(health.checks);
        data["policyGroups"] = serde_json::json!(health.groups);
        let audit = settings.audit();
        data["audit"] = serde_json::json!(audit);
        let table = || {
            let mut tables =
                vec![describe::as_table(&spec, health.provisioning), describe::checks_table(&health.checks)];
            if !health.groups.is_empty() {
                tables.push(describe::groups_table(&health.groups));
            }
            tables.extend(audit.iter().filter(|audit| !audit.objects.is_empty()).map(describe::audit_table));
            tables.join("\n\n")
        };
        self.output.print(&data, table)?;
        Ok(if health.faults().next().is_some() { Exit::Error } else { Exit::Success })
    }
}
