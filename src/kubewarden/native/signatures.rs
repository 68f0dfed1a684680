//! Kubewarden's `verify-image-signatures`, which requires cosign signatures on images, and pins them to their digests.

use admission::config::{ConfigError, Fields};
use model::image::{ImageRef, canonical_glob};
use model::object::Object;
use model::pod::PodContainer;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::{BuildResult, NativeModule, invalid_setting};
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::signature::{ImageToVerify, RequirementSpec, SignatureRequirement, VerifyError, verify_images};
use crate::{MemberLimits, MemberOutcome};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignatureSettings {
    #[serde(default)]
    signatures: Vec<Fields>,
    modify_images_with_digest: Option<bool>,
}

/// One entry of `settings.signatures`.
struct ImageRule {
    /// The entry's glob as it is written, and with its registry in the canonical spelling.
    globs: [WildMatch; 2],
    requirement: SignatureRequirement,
}

struct VerifySignatures {
    rules: Vec<ImageRule>,
    pins_digests: bool,
}

pub(super) fn build(settings: &Fields) -> BuildResult {
    let SignatureSettings { signatures, modify_images_with_digest } = super::read_settings(settings)?;
    if signatures.is_empty() {
        return invalid_setting("signatures", "needs at least one entry");
    }
    let mut rules = Vec::new();
    for (index, entry) in signatures.iter().enumerate() {
        let field = format!("signatures[{index}]");
        let image = entry.get("image").and_then(Value::as_str).unwrap_or_default();
        if image.is_empty() {
            return invalid_setting(&format!("{field}.image"), "is required: a name or a glob");
        }
        let requirement = serde_path_to_error::deserialize::<_, RequirementSpec>(entry)
            .map_err(ConfigError::from_serde)
            .and_then(SignatureRequirement::new)
            .map_err(|error| error.under(&field).under("settings"))?;
        let globs = [WildMatch::new(image), WildMatch::new(&canonical_glob(image))];
        rules.push(ImageRule { globs, requirement });
    }
    Ok(Box::new(VerifySignatures { rules, pins_digests: modify_images_with_digest.unwrap_or(true) }))
}

impl VerifySignatures {
    /// A glob is tried on every spelling, or `index.docker.io/a/b` would slip past `docker.io/a/*`.
    fn requirements_for(&self, image: &str) -> Vec<&SignatureRequirement> {
        let spellings = ImageRef::parse(image).map(ImageRef::spellings);
        let matches = |glob: &WildMatch| match &spellings {
            Some(spellings) => glob.matches(image) || spellings.iter().any(|spelling| glob.matches(spelling)),
            // An image that does not parse must not escape, so every rule applies to it.
            None => true,
        };
        self.rules.iter().filter(|rule| rule.globs.iter().any(matches)).map(|rule| &rule.requirement).collect()
    }
}

impl NativeModule for VerifySignatures {
    fn may_block(&self, _input: &MemberInput) -> bool {
        true
    }

    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let object = input.object()?;
        let Some(pod) = object.pod() else { return Ok(MemberOutcome::Accepted) };
        let mut containers = Vec::new();
        let mut images = Vec::new();
        for container in pod.containers_with_known_image() {
            limits.check_time()?;
            let requirements = self.requirements_for(container.image);
            if !requirements.is_empty() {
                containers.push(container);
                images.push(ImageToVerify { image: container.image, requirements });
            }
        }

        let mut rejections = Vec::new();
        let mut first_rejected = None;
        let mut first_failure = None;
        let mut unpinned = Vec::new();
        for (container, result) in containers.into_iter().zip(verify_images(&images, input.host.as_ref(), limits)) {
            let image = container.image;
            match result {
                Ok(digest) if self.pins_digests && !image.contains(&digest) => unpinned.push((container, digest)),
                Ok(_) => {}
                Err(VerifyError::Host(cause)) => {
                    first_failure.get_or_insert(NativeError::CannotVerify { image: image.into(), cause });
                }
                Err(reason) => {
                    first_rejected.get_or_insert(container);
                    rejections.push(format!("verification of image {image} failed: {reason}"));
                }
            }
        }

        // One image that is known to be unsigned decides, even if another's registry did not answer.
        if let Some(container) = first_rejected {
            let message = format!("Resource {} is not accepted: {}", object.name(), rejections.join(", "));
            return Ok(MemberOutcome::rejected(message, &container.path(&["image"])));
        }
        if let Some(failure) = first_failure {
            return Err(failure);
        }
        if unpinned.is_empty() {
            return Ok(MemberOutcome::Accepted);
        }
        Ok(MemberOutcome::Mutated(with_digests(object, &unpinned).into()))
    }
}

/// The object with a digest appended to the image of each of these containers.
fn with_digests(object: &Object, digests: &[(PodContainer, String)]) -> Value {
    let mut object = object.node.to_json();
    for (container, digest) in digests {
        if let Some(image) = object.pointer_mut(&container.path(&["image"]).pointer()) {
            *image = format!("{}@{digest}", container.image).into();
        }
    }
    object
}
