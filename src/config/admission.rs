//! Pod Security Admission's settings: a namespace's labels, over cluster-wide defaults and exemptions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::sender::is_controller;
use super::{ConfigError, PssLevel, PssVersion};
use crate::model::namespace::{KEYS, LABEL_PREFIX, SecurityLabels};
use crate::model::text::did_you_mean;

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

/// For enforce, audit and warn, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standards(pub [Standard; 3]);

pub const ENFORCE: usize = 0;
pub const AUDIT: usize = 1;
pub const WARN: usize = 2;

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
        let has_valid_enforce = labels.level(ENFORCE).and_then(PssLevel::from_label).is_some();
        if has_valid_enforce && labels.level(WARN).is_none() && standards[ENFORCE].level > standards[WARN].level {
            let version = if labels.version(WARN).is_some() { standards[WARN] } else { standards[ENFORCE] }.version;
            standards[WARN] = Standard { level: standards[ENFORCE].level, version };
        }
        (Self(standards), errors)
    }

    fn overlaid(mut self, labels: &SecurityLabels) -> (Self, Vec<LabelError>) {
        let mut errors = Vec::new();
        for (mode, standard) in self.0.iter_mut().enumerate() {
            if let Some(value) = labels.level(mode) {
                standard.level = PssLevel::from_label(value).unwrap_or_else(|| {
                    let problem = "must be one of privileged, baseline, restricted".into();
                    errors.push(LabelError { key: KEYS[mode * 2], value: value.into(), problem });
                    if mode == ENFORCE { PssLevel::Restricted } else { PssLevel::Privileged }
                });
            }
            if let Some(value) = labels.version(mode) {
                standard.version = value.parse().unwrap_or_else(|problem: String| {
                    errors.push(LabelError { key: KEYS[mode * 2 + 1], value: value.into(), problem });
                    PssVersion::Latest
                });
            }
        }
        (self, errors)
    }

    pub fn are_privileged(&self) -> bool {
        self.0.iter().all(|standard| standard.level == PssLevel::Privileged)
    }
}

impl AdmissionSettings {
    pub fn default_standards(&self) -> Result<Standards, ConfigError> {
        let field = |key: &str| format!("podSecurityAdmission.defaults.{key}");
        if let Some(key) = self.defaults.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(ConfigError::new(
                field(key),
                format!("there is no field {key:?}.{}", did_you_mean(key, KEYS.into_iter())),
            ));
        }
        let labels = SecurityLabels(KEYS.map(|key| self.defaults.get(key).filter(|value| !value.is_empty()).cloned()));
        let (standards, errors) = Standards::default().overlaid(&labels);
        errors.into_iter().next().map_or(Ok(standards), |error| Err(ConfigError::new(field(error.key), error.problem)))
    }

    /// Ways in which the exemptions will not do what their author may expect.
    pub fn caveats(&self, is_built_in_on: bool) -> Vec<String> {
        let controllers = self.exemptions.usernames.iter().filter(|name| is_controller(name));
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
            let value = |key: &str| {
                labels.split(' ').find_map(|label| label.strip_prefix(&format!("{key}="))).map(String::from)
            };
            let (standards, found) = Standards::default().under(&SecurityLabels(KEYS.map(value)));
            assert_eq!(
                (standards.0.map(|it| it.to_string()).join(" ").as_str(), found.len()),
                (expected, errors),
                "{labels}"
            );
        }
    }
}
