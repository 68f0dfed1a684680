//! Pod Security Admission's settings: a namespace's labels, over cluster-wide defaults and exemptions.

use std::collections::BTreeMap;
use std::fmt;

use model::namespace::{LABEL_PREFIX, PerMode, SecurityLabels, SecurityMode};
use model::text::did_you_mean;
use serde::{Deserialize, Serialize};

use super::{ConfigError, PssLevel, PssVersion};
use crate::sender::is_in_kube_system;

/// In the form of Kubernetes' `PodSecurityConfiguration`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AdmissionSettings {
    /// By the label's name without its prefix.
    pub defaults: BTreeMap<String, String>,
    pub exemptions: AdmissionExemptions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AdmissionExemptions {
    pub usernames: Vec<String>,
    pub runtime_classes: Vec<String>,
    pub namespaces: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standard {
    pub level: PssLevel,
    pub version: PssVersion,
}

impl fmt::Display for Standard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.level.label(), self.version)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standards(pub PerMode<Standard>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelError {
    /// Without the prefix.
    pub key: &'static str,
    pub value: String,
    pub problem: String,
}

impl LabelError {
    pub fn field(&self) -> String {
        format!("metadata.labels[{LABEL_PREFIX}{}]", self.key)
    }

    pub fn cause(&self) -> String {
        format!("Invalid value: {:?}: {}", self.value, self.problem)
    }

    /// As the API server joins them.
    pub fn join(errors: &[Self]) -> String {
        let joined = errors
            .iter()
            .map(|error| format!("{}: {}", error.field(), error.cause()))
            .collect::<Vec<String>>()
            .join(", ");
        if errors.len() > 1 { format!("[{joined}]") } else { joined }
    }
}

impl Standards {
    /// `self` holds the defaults. An invalid label never lifts enforcement, and never adds noise.
    pub fn under(self, labels: &SecurityLabels) -> (Self, Vec<LabelError>) {
        let (Self(mut standards), errors) = self.overlaid(labels);
        // With no warn label, a stricter enforce label is warned about too.
        let has_valid_enforce = labels.level.enforce.as_deref().and_then(PssLevel::from_label).is_some();
        if has_valid_enforce && labels.level.warn.is_none() && standards.enforce.level > standards.warn.level {
            standards.warn.level = standards.enforce.level;
            if labels.version.warn.is_none() {
                standards.warn.version = standards.enforce.version;
            }
        }
        (Self(standards), errors)
    }

    fn overlaid(mut self, labels: &SecurityLabels) -> (Self, Vec<LabelError>) {
        let mut errors = Vec::new();
        for mode in SecurityMode::ALL {
            if let Some(value) = &labels.level[mode] {
                self.0[mode].level = PssLevel::from_label(value).unwrap_or_else(|| {
                    let problem = "must be one of privileged, baseline, restricted".into();
                    errors.push(LabelError { key: mode.level_key(), value: value.clone(), problem });
                    if mode == SecurityMode::Enforce { PssLevel::Restricted } else { PssLevel::Privileged }
                });
            }
            if let Some(value) = &labels.version[mode] {
                self.0[mode].version = value.parse::<PssVersion>().unwrap_or_else(|error| {
                    errors.push(LabelError {
                        key: mode.version_key(),
                        value: value.clone(),
                        problem: error.to_string(),
                    });
                    PssVersion::Latest
                });
            }
        }
        (self, errors)
    }

    pub fn are_privileged(&self) -> bool {
        SecurityMode::ALL.iter().all(|mode| self.0[*mode].level == PssLevel::Privileged)
    }
}

impl AdmissionSettings {
    pub fn default_standards(&self) -> Result<Standards, ConfigError> {
        let field = |key: &str| format!("podSecurityAdmission.defaults.{key}");
        let keys = SecurityMode::ALL.into_iter().flat_map(|mode| [mode.level_key(), mode.version_key()]);
        let mut labels = SecurityLabels::default();
        for (key, value) in &self.defaults {
            if !keys.clone().any(|known| known == key) {
                let hint = did_you_mean(key, keys);
                return Err(ConfigError::new(field(key), format!("there is no field {key:?}.{hint}")));
            }
            if !value.is_empty() {
                labels.set(key, value);
            }
        }
        let (standards, errors) = Standards::default().overlaid(&labels);
        match errors.first() {
            Some(error) => Err(ConfigError::new(field(error.key), &error.problem)),
            None => Ok(standards),
        }
    }

    /// Ways in which the exemptions will not do what their author may expect.
    pub fn caveats(&self, is_built_in_on: bool) -> Vec<String> {
        let controllers = self.exemptions.usernames.iter().filter(|name| is_in_kube_system(name));
        let mut caveats: Vec<String> =
            controllers.map(|name| format!("exempting {name} exempts everyone who can make its workloads")).collect();
        if is_built_in_on && self.exemptions != AdmissionExemptions::default() {
            caveats.push(
                "the API server enforces Pod Security labels itself, so these exemptions lift only the defaults, \
                 never a label"
                    .into(),
            );
        }
        caveats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_resolve_as_in_kubernetes() {
        for (labels, expected, errors) in [
            ("", "privileged:latest privileged:latest privileged:latest", 0),
            ("enforce=baseline enforce-version=v1.30", "baseline:v1.30 privileged:latest baseline:v1.30", 0),
            ("enforce=baseline warn-version=v1.2", "baseline:latest privileged:latest baseline:v1.2", 0),
            ("enforce=restricted warn=privileged", "restricted:latest privileged:latest privileged:latest", 0),
            ("enforce=Baseline audit=x audit-version=1.2", "restricted:latest privileged:latest privileged:latest", 3),
        ] {
            let mut written = SecurityLabels::default();
            for (key, value) in labels.split(' ').filter_map(|label| label.split_once('=')) {
                written.set(key, value);
            }
            let (standards, found) = Standards::default().under(&written);
            assert_eq!(
                (SecurityMode::ALL.map(|mode| standards.0[mode].to_string()).join(" ").as_str(), found.len()),
                (expected, errors),
                "{labels}"
            );
        }
    }
}
