//! The policies of a cluster that has the safeguards. A new kind of policy joins the commands here.

use admission::Policy;
use admission::rule::Rule;
use limit_range::LimitRanger;
use model::kind::Kind;
use pod_security::plugin::{Enforcer, PodSecurityAdmission};
use resource_quota::ResourceQuotas;
use safeguards::{PlatformNamespaces, Safeguards};

use crate::groups::PolicyGroups;

// All three are in the chain. Their `matches` turns on those that the cluster would run.
static API_SERVER: PodSecurityAdmission = PodSecurityAdmission { enforcer: Enforcer::ApiServer, recorder: None };
static STAND_IN: PodSecurityAdmission = PodSecurityAdmission { enforcer: Enforcer::StandIn, recorder: None };
static DEFAULTS: PodSecurityAdmission = PodSecurityAdmission { enforcer: Enforcer::Defaults, recorder: None };

/// Those of the API server itself, and those of the webhook. Mutations run in this order.
pub fn of_cluster(groups: &PolicyGroups) -> Vec<&dyn Policy> {
    let mut policies: Vec<&dyn Policy> =
        vec![&LimitRanger, &PlatformNamespaces, &Safeguards, &API_SERVER, &STAND_IN, &DEFAULTS];
    policies.extend(groups.policies());
    policies.push(&ResourceQuotas);
    policies
}

/// Only those that come and go with an installation.
pub fn of_webhook(groups: &PolicyGroups) -> Vec<&dyn Policy> {
    let mut policies: Vec<&dyn Policy> = vec![&Safeguards, &STAND_IN, &DEFAULTS];
    policies.extend(groups.policies());
    policies
}

/// The rules that a configuration can name, and then the API server's own plugins.
pub fn explained_rules() -> impl Iterator<Item = &'static Rule> {
    safeguards::all_rules().iter().copied().chain([
        &pod_security::plugin::RULE,
        &limit_range::RULE,
        &resource_quota::RULE,
    ])
}

/// Whether any policy could judge a kind that has no typed view.
pub fn may_judge(api_version: &str, kind_name: &str, groups: &PolicyGroups) -> bool {
    !groups.is_empty() || explained_rules().any(|rule| rule.judges(Kind::Other, api_version, kind_name))
}
