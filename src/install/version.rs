//! The webhook's version.

use model::image::ImageRef;
use semver::Version;

/// The version in an image's tag. An image whose tag has none is assumed to match this plugin.
pub fn version_in_tag(image: &str) -> &str {
    let tag = ImageRef::split(image).tag.unwrap_or_default().trim_start_matches('v');
    // The tag of an image that this plugin builds ends in `-` and part of a digest.
    let version = tag.split('-').next().unwrap_or(tag);
    if Version::parse(version).is_ok() { version } else { model::VERSION }
}

pub fn is_newer(version: &str, than: &str) -> bool {
    Version::parse(version).ok() > Version::parse(than).ok()
}
