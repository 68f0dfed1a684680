//! The `spec` of the configuration resource.

use std::collections::BTreeMap;
use std::fmt;

use model::kind::CustomKind;
use model::pod::Amounts;
use model::text::did_you_mean;
use serde::{Deserialize, Serialize};

use super::pod_security::AdmissionSettings;
use super::{ALWAYS_EXCLUDED, Exemption, FailurePolicy, Level, Mode, PssLevel, PssVersion, Registry, RuleLevel};

/// A spec as JSON. Files and flags are layered in this form, so that what nobody named stays unnamed.
pub type Fields = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    pub level: Option<Level>,
    pub mode: Mode,
    pub pod_security_standards_level: Option<PssLevel>,
    pub pod_security_standards_version: PssVersion,
    pub excluded_namespaces: Vec<String>,
    pub system_excluded_namespaces: Vec<String>,
    pub warn_namespaces: Vec<String>,
    pub allowed_images: Vec<String>,
    pub rules: BTreeMap<String, RuleLevel>,
    pub exemptions: Vec<Exemption>,
    pub allow_existing_violations: bool,
    pub resources: ResourceSettings,
    pub workload_kinds: Vec<CustomKind>,
    pub allowed_users: Vec<String>,
    pub allowed_groups: Vec<String>,
    pub pod_security_admission: Option<AdmissionSettings>,
    /// What namespaced groups may load. `None` is the default, and an empty list is nothing.
    pub allowed_modules: Option<Vec<String>>,
    pub registries: Vec<Registry>,
    /// The text of a `trusted_root.json`.
    pub sigstore_trust_root: Option<String>,
    /// Such as `5m`. `0` turns the background audit off.
    pub audit_interval: Option<String>,
    pub failure_policy: FailurePolicy,
    pub suspended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ResourceSettings {
    pub defaults: Amounts,
    pub minimums: Amounts,
}

impl Spec {
    pub fn from_fields(fields: &Fields) -> Result<Self, ConfigError> {
        serde_path_to_error::deserialize(fields).map_err(ConfigError::from_serde)
    }

    pub fn level(&self) -> Level {
        self.level.unwrap_or(Level::Enforce)
    }

    pub fn pss_level(&self) -> PssLevel {
        let default = if self.mode == Mode::Automatic { PssLevel::Baseline } else { PssLevel::Privileged };
        self.pod_security_standards_level.unwrap_or(default)
    }

    /// The platform's namespaces, with those that are always excluded first.
    pub fn system_exclusions(&self) -> impl Iterator<Item = &str> {
        let listed = self.system_excluded_namespaces.iter().map(String::as_str);
        ALWAYS_EXCLUDED.into_iter().chain(listed.filter(|name| !ALWAYS_EXCLUDED.contains(name)))
    }

    pub fn exclusions(&self) -> impl Iterator<Item = &str> {
        self.system_exclusions().chain(self.excluded_namespaces.iter().map(String::as_str))
    }

    /// Whether the API server refuses requests while the webhook is down. At Warn it never does.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy == FailurePolicy::Fail && self.level() == Level::Enforce && !self.suspended
    }
}

/// A key with nothing after it is absent to the API server.
pub fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        serde_json::Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct ConfigError {
    /// Below `spec`, such as `exemptions[0].reason`.
    pub field: String,
    pub problem: String,
}

impl ConfigError {
    pub fn new(field: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self { field: field.into(), problem: problem.to_string() }
    }

    /// The same error, for a field that stands under `parent`.
    pub fn under(self, parent: &str) -> Self {
        let is_parent = matches!(self.field.as_str(), "" | ".");
        Self { field: if is_parent { parent.into() } else { format!("{parent}.{}", self.field) }, ..self }
    }

    pub fn from_serde(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let message = error.inner().to_string();
        // serde words it as "unknown field `x`, expected one of `a`, `b`".
        let mut quoted = message.split('`').skip(1).step_by(2);
        let problem = match quoted.next() {
            Some(name) if message.starts_with("unknown field") => {
                format!("there is no field {name:?}.{}", did_you_mean(name, quoted))
            }
            Some(name) if message.starts_with("unknown variant") => {
                format!("must be {}, not {name:?}", quoted.collect::<Vec<&str>>().join(" or "))
            }
            _ => message.clone(),
        };
        Self::new(error.path().to_string(), problem)
    }
}
