//! The webhook's version.

use model::image::ImageRef;
use semver::Version;

/// The version that an image's tag names. One that names none is taken to match this plugin.
pub fn version_in_tag(image: &str) -> &str {
    let tag = ImageRef::split(image).tag.unwrap_or_default().trim_start_matches('v');
    // A tag of ours goes on with `-` and part of a digest.
    Some(tag.split('-').next().unwrap_or(tag))
        .filter(|version| Version::parse(version).is_ok())
        .unwrap_or(model::VERSION)
}

pub fn is_newer(version: &str, than: &str) -> bool {
    Version::parse(version).ok() > Version::parse(than).ok()
}
