//! Members that need no download: Kubewarden's most used modules, and this program's own rules.

mod privileged;
mod rule;
mod safe_metadata;
mod signatures;
mod trusted_repos;
mod unique_selector;

use admission::config::{ConfigError, Fields, drop_nulls};
use model::image::ImageRef;
pub use rule::for_rule;
use serde::de::DeserializeOwned;

use super::{Caller, MemberInput, MemberOutcome};

type Made = Result<Box<dyn Native>, ConfigError>;

pub trait Native: Send + Sync {
    /// An error is a failure, and not a rejection.
    fn judge(&self, input: &MemberInput, caller: &Caller) -> Result<MemberOutcome, String>;

    fn asks_registries(&self) -> bool {
        false
    }
}

/// `None` for a module that has to be downloaded. A digest names one build, so that build runs.
pub fn for_image(image: ImageRef, settings: &Fields) -> Option<Made> {
    let is_theirs = image.registry.eq_ignore_ascii_case("ghcr.io") && image.digest.is_none();
    Some(match image.repository.strip_prefix("kubewarden/policies/").filter(|_| is_theirs)? {
        "trusted-repos" | "trusted-repos-policy" => trusted_repos::new(settings),
        "verify-image-signatures" => signatures::new(settings),
        "safe-annotations" => safe_metadata::new("annotations", settings),
        "safe-labels" => safe_metadata::new("labels", settings),
        "unique-service-selector-policy" => Ok(Box::new(unique_selector::UniqueSelector)),
        "pod-privileged" => privileged::new(settings),
        _ => return None,
    })
}

fn read<T: DeserializeOwned>(settings: &Fields) -> Result<T, ConfigError> {
    let mut settings = serde_json::Value::Object(settings.clone());
    drop_nulls(&mut settings);
    serde_path_to_error::deserialize(settings).map_err(|error| ConfigError::from_serde(error).under("settings"))
}

fn invalid<T>(field: &str, problem: impl std::fmt::Display) -> Result<T, ConfigError> {
    Err(ConfigError::new(field, problem).under("settings"))
}
