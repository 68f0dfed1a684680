//! `verify-image-signatures`

use admission::config::Fields;
use model::image::{ImageRef, canonical_glob};
use model::pod::PodContainer;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Made, Native, invalid};
use crate::signature::{Requirement, Signers, Unverified, verify_images};
use crate::{Caller, MemberInput, MemberOutcome};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[serde(default)]
    signatures: Vec<serde_json::Map<String, serde_json::Value>>,
    modify_images_with_digest: Option<bool>,
}

struct VerifySignatures {
    /// Each glob as it is written, and with its registry in the canonical spelling.
    entries: Vec<([WildMatch; 2], Requirement)>,
    pins_digests: bool,
}

pub fn new(settings: &Fields) -> Made {
    let Settings { signatures, modify_images_with_digest } = super::read(settings)?;
    if signatures.is_empty() {
        return invalid("signatures", "needs at least one entry");
    }
    let mut entries = Vec::new();
    for (index, entry) in signatures.iter().enumerate() {
        let field = format!("signatures[{index}]");
        let Some(image) = entry.get("image").and_then(|image| image.as_str()).filter(|image| !image.is_empty()) else {
            return invalid(&format!("{field}.image"), "is required: a name or a glob");
        };
        let requirement = serde_path_to_error::deserialize::<_, Signers>(entry)
            .map_err(admission::config::ConfigError::from_serde)
            .and_then(Requirement::new);
        let globs = [image, &canonical_glob(image)].map(WildMatch::new);
        entries.push((globs, requirement.map_err(|error| error.under(&field).under("settings"))?));
    }
    Ok(Box::new(VerifySignatures { entries, pins_digests: modify_images_with_digest.unwrap_or(true) }))
}

impl VerifySignatures {
    /// A glob is tried on every spelling, or `index.docker.io/a/b` would slip past `docker.io/a/*`.
    fn requirements(&self, image: &str) -> Vec<&Requirement> {
        let spellings = ImageRef::parse(image).map(ImageRef::spellings);
        let applies = |glob: &WildMatch| {
            glob.matches(image) || spellings.as_ref().is_none_or(|all| all.iter().any(|it| glob.matches(it)))
        };
        self.entries.iter().filter(|(globs, _)| globs.iter().any(applies)).map(|(_, requirement)| requirement).collect()
    }
}

impl Native for VerifySignatures {
    fn asks_registries(&self) -> bool {
        true
    }

    fn judge(&self, input: &MemberInput, caller: &Caller) -> Result<MemberOutcome, String> {
        let (mut containers, mut demands): (Vec<PodContainer>, Vec<(&str, Vec<&Requirement>)>) = Default::default();
        for container in input.object()?.pod().into_iter().flat_map(|pod| pod.containers_with_known_image()) {
            caller.check_time()?;
            let requirements = self.requirements(container.image);
            if !requirements.is_empty() {
                containers.push(container);
                demands.push((container.image, requirements));
            }
        }
        let (mut refusals, mut failure, mut pinned) = (Vec::new(), None, Vec::new());
        for (container, result) in containers.iter().zip(verify_images(&demands, input.host.as_ref(), caller)) {
            let image = container.image;
            match result {
                Ok(digest) if self.pins_digests && !image.contains(&digest) => pinned.push((container, digest)),
                Ok(_) => {}
                Err(Unverified::Refused(reason)) => {
                    refusals.push((container, format!("verification of image {image} failed: {reason}")));
                }
                Err(Unverified::Unknown(reason)) => {
                    failure = failure.or(Some(format!("cannot verify {image}: {reason}")))
                }
            }
        }
        if let Some((container, _)) = refusals.first() {
            let reasons: Vec<&str> = refusals.iter().map(|(_, reason)| reason.as_str()).collect();
            let name = input.request.object.name();
            let message = format!("Resource {name} is not accepted: {}", reasons.join(", "));
            return Ok(MemberOutcome::rejected(message, &container.path(&["image"])));
        }
        failure.map_or(Ok(()), Err)?;
        if pinned.is_empty() {
            return Ok(MemberOutcome::Accepted);
        }
        let mut object = input.request.object.node.to_json();
        for (container, digest) in pinned {
            if let Some(image) = object.pointer_mut(&container.path(&["image"]).pointer()) {
                *image = format!("{}@{digest}", container.image).into();
            }
        }
        Ok(MemberOutcome::Mutated(object.into()))
    }
}
