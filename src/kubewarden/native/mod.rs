//! Native members, which need no download: Rust versions of Kubewarden's most used modules, and this program's own
//! rules. Their settings and messages are those of the modules that they replace.

mod privileged;
mod rule;
mod safe_metadata;
mod signatures;
mod trusted_repos;
mod unique_selector;

use admission::config::{ConfigError, Fields, drop_nulls};
use model::image::ImageRef;
pub(crate) use rule::for_rule;
use serde::de::DeserializeOwned;

use self::safe_metadata::MetadataField;
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome};

/// A module with its settings, or what is wrong with them.
type BuildResult = Result<Box<dyn NativeModule>, ConfigError>;

pub(crate) trait NativeModule: Send + Sync {
    /// An error makes the member fail, which is neither an acceptance nor a rejection.
    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError>;

    /// Whether judging this request may take long, as it does when a registry must answer.
    fn may_block(&self, _input: &MemberInput) -> bool {
        false
    }
}

/// Returns `None` for a module that has no native version, and has to be downloaded.
pub(crate) fn for_image(image: ImageRef, settings: &Fields) -> Option<BuildResult> {
    // Whoever gives a digest asks for one exact build, so that build runs.
    if !image.registry.eq_ignore_ascii_case("ghcr.io") || image.digest.is_some() {
        return None;
    }
    Some(match image.repository.strip_prefix("kubewarden/policies/")? {
        "trusted-repos" | "trusted-repos-policy" => trusted_repos::build(settings),
        "verify-image-signatures" => signatures::build(settings),
        "safe-annotations" => safe_metadata::build(MetadataField::Annotations, settings),
        "safe-labels" => safe_metadata::build(MetadataField::Labels, settings),
        "unique-service-selector-policy" => Ok(Box::new(unique_selector::UniqueSelector)),
        "pod-privileged" => privileged::build(settings),
        _ => return None,
    })
}

fn read_settings<T: DeserializeOwned>(settings: &Fields) -> Result<T, ConfigError> {
    let mut settings = serde_json::Value::Object(settings.clone());
    drop_nulls(&mut settings);
    serde_path_to_error::deserialize(settings).map_err(|error| ConfigError::from_serde(error).under("settings"))
}

fn invalid_setting<T>(field: &str, problem: impl std::fmt::Display) -> Result<T, ConfigError> {
    Err(ConfigError::new(field, problem).under("settings"))
}
