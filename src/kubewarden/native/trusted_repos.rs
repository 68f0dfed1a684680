//! Kubewarden's `trusted-repos`, which allows or rejects images by their registry, their tag or their name.
//!
//! This never admits what the real module rejects. So an allow list is compared with an image as it is written, and
//! only a reject list also covers the image's other spellings.

use std::collections::BTreeSet;

use admission::config::{ConfigError, Fields, is_glob};
use model::image::{DOCKER_HUB, ImageRef, canonical_glob, canonical_registry};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{BuildResult, NativeModule, invalid_setting};
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct TrustedReposSettings {
    registries: AllowOrReject,
    tags: AllowOrReject,
    images: AllowOrReject,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AllowOrReject {
    allow: Vec<String>,
    reject: Vec<String>,
}

impl AllowOrReject {
    fn is_allow_list(&self, field: &str) -> Result<bool, ConfigError> {
        if !self.allow.is_empty() && !self.reject.is_empty() {
            return invalid_setting(field, "give allow or reject, and not both");
        }
        Ok(!self.allow.is_empty())
    }
}

struct RegistryFilter {
    globs: Vec<WildMatch>,
    is_allow_list: bool,
}

impl RegistryFilter {
    fn new(lists: &AllowOrReject) -> Result<Self, ConfigError> {
        let mut globs: Vec<WildMatch> = lists.allow.iter().map(|entry| WildMatch::new(entry)).collect();
        for entry in &lists.reject {
            globs.push(WildMatch::new(entry));
            globs.push(WildMatch::new(canonical_registry(&entry.to_ascii_lowercase())));
        }
        Ok(Self { globs, is_allow_list: lists.is_allow_list("registries")? })
    }

    /// Returns the spelling of this registry that is refused, or `None` if the registry is allowed.
    fn refused(&self, registry: &str) -> Option<String> {
        let registry = registry.to_ascii_lowercase();
        if self.is_allow_list {
            return if any_matches(&self.globs, &registry) { None } else { Some(registry) };
        }
        registry_spellings(&registry).into_iter().find(|spelling| any_matches(&self.globs, spelling)).map(String::from)
    }
}

#[derive(Default)]
struct ImageFilter {
    /// The entries that are not globs, in full. `nginx` and `nginx:latest` are the same entry, and cover every tag.
    exact: BTreeSet<String>,
    globs: Vec<WildMatch>,
    /// The globs that are also tried without the image's tag and digest.
    name_globs: Vec<WildMatch>,
    is_allow_list: bool,
}

impl ImageFilter {
    fn new(lists: &AllowOrReject) -> Result<Self, ConfigError> {
        let mut images = Self { is_allow_list: lists.is_allow_list("images")?, ..Self::default() };
        for entry in lists.allow.iter().chain(&lists.reject) {
            if is_glob(entry) {
                images.add_glob(entry);
                if !images.is_allow_list && canonical_glob(entry) != *entry {
                    images.add_glob(&canonical_glob(entry));
                }
                continue;
            }
            let Some(image) = parse(entry) else { return invalid_entry("images", entry) };
            images.exact.insert(full_reference(image));
            if !images.is_allow_list {
                let registry = image.registry.to_ascii_lowercase();
                images.exact.insert(full_reference(ImageRef { registry: canonical_registry(&registry), ..image }));
            }
        }
        Ok(images)
    }

    fn add_glob(&mut self, glob: &str) {
        self.globs.push(WildMatch::new(glob));
        // The real module never matches a glob that has a `:` against an image's name alone, so `reg:5000/*/app` rejects
        // no tagged image. For a reject list, only the last segment counts here.
        let path = if self.is_allow_list { glob } else { glob.rsplit('/').next().unwrap_or(glob) };
        if !path.contains([':', '@']) {
            self.name_globs.push(WildMatch::new(glob));
        }
    }

    fn refuses(&self, image: ImageRef) -> bool {
        if self.is_allow_list {
            return !self.covers(image);
        }
        if self.exact.is_empty() && self.globs.is_empty() {
            return false;
        }
        let lowercase = image.registry.to_ascii_lowercase();
        let mut spellings = vec![image];
        for registry in registry_spellings(&lowercase) {
            let respelled = ImageRef { registry, ..image };
            if !spellings.contains(&respelled) {
                spellings.push(respelled);
            }
        }
        // Adding a digest to a rejected tag, or a tag to a rejected digest, must not get an image in.
        if image.tag.is_some() && image.digest.is_some() {
            for spelling in spellings.clone() {
                spellings.push(ImageRef { tag: None, ..spelling });
                spellings.push(ImageRef { digest: None, ..spelling });
            }
        }
        spellings.into_iter().any(|spelling| self.covers(spelling))
    }

    /// Whether an entry of the list matches this spelling of an image.
    fn covers(&self, image: ImageRef) -> bool {
        let reference = full_reference(image);
        if self.exact.contains(&reference) || any_matches(&self.globs, &reference) {
            return true;
        }
        if self.covers_name(&full_name(image)) {
            return true;
        }
        // The real module also tries the repository alone, so `nginx` covers `other.example/nginx`. Anyone can publish
        // under such a name, so an allow list does this only where the repository alone names the same image.
        let repository = full_repository(image);
        if self.is_allow_list && ImageRef::split(&repository).name() != image.name() {
            return false;
        }
        self.covers_name(&repository)
    }

    fn covers_name(&self, name: &str) -> bool {
        self.exact.contains(&full_reference(ImageRef::split(name))) || any_matches(&self.name_globs, name)
    }
}

/// `Team/app` is refused too: a runtime pulls it from the host `Team`, but the real module judges it as Docker Hub's.
fn parse(text: &str) -> Option<ImageRef<'_>> {
    ImageRef::parse(text).filter(|image| image.registry.contains(['.', ':']) || image.registry == "localhost")
}

/// Unlike [`ImageRef::name`], the real module adds `library/` only where `docker.io` is in lower case.
fn full_repository(image: ImageRef) -> String {
    if image.registry == DOCKER_HUB && !image.repository.contains('/') {
        return format!("library/{}", image.repository);
    }
    image.repository.into()
}

fn full_name(image: ImageRef) -> String {
    format!("{}/{}", image.registry.to_ascii_lowercase(), full_repository(image))
}

fn full_reference(image: ImageRef) -> String {
    let mut reference = full_name(image);
    if let Some(tag) = image.implied_tag() {
        reference.push(':');
        reference.push_str(tag);
    }
    if let Some(digest) = image.digest {
        reference.push('@');
        reference.push_str(digest);
    }
    reference
}

/// The second spelling lets `*.docker.io` reject `registry-1.docker.io:443`.
fn registry_spellings(registry: &str) -> [&str; 3] {
    [registry, registry.strip_suffix(":443").unwrap_or(registry), canonical_registry(registry)]
}

fn any_matches(globs: &[WildMatch], text: &str) -> bool {
    globs.iter().any(|glob| glob.matches(text))
}

fn invalid_entry<T>(field: &str, entry: &str) -> Result<T, ConfigError> {
    invalid_setting(field, format!("{entry:?} is neither valid nor a glob"))
}

/// The registries, tags and images in a Pod that are not allowed.
#[derive(Default)]
struct Refused<'a> {
    registries: BTreeSet<String>,
    tags: BTreeSet<&'a str>,
    images: BTreeSet<&'a str>,
}

impl Refused<'_> {
    fn is_empty(&self) -> bool {
        self.registries.is_empty() && self.tags.is_empty() && self.images.is_empty()
    }

    fn message(self) -> String {
        let mut errors = Vec::new();
        if !self.registries.is_empty() {
            errors.push(format!("registries not allowed: {}", Vec::from_iter(self.registries).join(", ")));
        }
        if !self.tags.is_empty() {
            errors.push(format!("tags not allowed: {}", Vec::from_iter(self.tags).join(", ")));
        }
        if !self.images.is_empty() {
            errors.push(format!("images not allowed: {}", Vec::from_iter(self.images).join(", ")));
        }
        format!("not allowed, reported errors: {}", errors.join("; "))
    }
}

struct TrustedRepos {
    registries: RegistryFilter,
    rejected_tags: Vec<WildMatch>,
    images: ImageFilter,
}

pub(super) fn build(settings: &Fields) -> BuildResult {
    Ok(Box::new(TrustedRepos::new(&super::read_settings(settings)?)?))
}

impl TrustedRepos {
    fn new(settings: &TrustedReposSettings) -> Result<Self, ConfigError> {
        let registries = RegistryFilter::new(&settings.registries)?;
        let mut rejected_tags = Vec::new();
        for entry in &settings.tags.reject {
            if !is_glob(entry) && ImageRef::parse(&format!("a:{entry}")).is_none() {
                return invalid_entry("tags.reject", entry);
            }
            rejected_tags.push(WildMatch::new(entry));
        }
        Ok(Self { registries, rejected_tags, images: ImageFilter::new(&settings.images)? })
    }

    fn check<'a>(&self, text: &'a str, refused: &mut Refused<'a>) {
        let Some(image) = parse(text) else {
            refused.images.insert(text);
            return;
        };
        if let Some(registry) = self.registries.refused(image.registry) {
            refused.registries.insert(registry);
        }
        // The real module counts an image with only a digest as `latest` too.
        let tag = image.tag.unwrap_or("latest");
        if any_matches(&self.rejected_tags, tag) {
            refused.tags.insert(tag);
        }
        if self.images.refuses(image) {
            refused.images.insert(text);
        }
    }
}

impl NativeModule for TrustedRepos {
    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let Some(pod) = input.object()?.pod() else { return Ok(MemberOutcome::Accepted) };
        let mut refused = Refused::default();
        let mut first_at_fault = None;
        for container in pod.containers_with_known_image() {
            limits.check_time()?;
            self.check(container.image, &mut refused);
            if !refused.is_empty() {
                first_at_fault.get_or_insert(container);
            }
        }
        let Some(container) = first_at_fault else { return Ok(MemberOutcome::Accepted) };
        Ok(MemberOutcome::rejected(refused.message(), &container.path(&["image"])))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each case is a list, its one entry and an image. `@D` stands for a digest.
    #[track_caller]
    fn assert_verdicts(admitted: bool, cases: &[(&str, &str, &str)]) {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for (list, entry, image) in cases {
            let (field, kind) = list.split_once('.').unwrap();
            let settings = serde_json::from_value(json!({field: {kind: [entry.replace("@D", &digest)]}})).unwrap();
            let text = image.replace("@D", &digest);
            let mut refused = Refused::default();
            TrustedRepos::new(&settings).unwrap().check(&text, &mut refused);
            assert_eq!(refused.is_empty(), admitted, "{list}: [{entry}] with {image}");
        }
    }

    #[test]
    fn admits_as_the_real_module_does() {
        let cases = [
            ("registries.allow", "ghcr.io", "GHCR.io/a/b:1"),
            ("registries.allow", "docker.io", "index.docker.io/a/b:1"),
            ("registries.allow", "ghcr.io:443", "ghcr.io:443/a/b:1"),
            ("registries.reject", "ghcr.io", "ghcr.io:5000/a/b:1"),
            ("tags.reject", "latest", "nginx:1@D"),
            ("images.allow", "nginx", "nginx@D"),
            ("images.allow", "nginx:latest", "nginx:1.27"),
            ("images.allow", "nginx:1@D", "docker.io/library/nginx:1@D"),
            ("images.allow", "library/ngin?", "nginx:1"),
            ("images.allow", "quay.io/*/app", "quay.io/team/app:1@D"),
            ("images.reject", "docker.io/*", "quay.io/team/app:1"),
            ("images.reject", "docker.io/library/*", "quay.io/nginx:1"),
            ("images.reject", "nginx", "quay.io/team/nginx:1"),
            ("images.reject", "nginx:1", "quay.io/nginx:1"),
            ("images.reject", "nginx:1", "nginx:2"),
            ("images.reject", "*:latest", "nginx:1@D"),
            ("images.reject", "team/*:1", "team/app:1"),
        ];
        assert_verdicts(true, &cases);
    }

    #[test]
    fn rejects_as_the_real_module_does() {
        let cases = [
            ("registries.allow", "ghcr.io", "ghcr.io:443/a/b:1"),
            ("registries.allow", "ghcr.io:443", "ghcr.io/a/b:1"),
            ("registries.allow", "GHCR.io", "ghcr.io/a/b:1"),
            ("registries.allow", "docker.io", "registry-1.docker.io/a/b:1"),
            ("registries.reject", "*.docker.io", "registry-1.docker.io/a/b:1"),
            ("registries.reject", "reg.io:*", "reg.io:443/a:1"),
            ("registries.reject", "docker.io", "Team/app:1"),
            ("tags.reject", "latest", "nginx@D"),
            ("images.allow", "nginx:1", "nginx:1@D"),
            ("images.allow", "nginx@D", "nginx:1@D"),
            ("images.allow", "nginx:1", "DOCKER.IO/nginx:1"),
            ("images.allow", "reg.io/*", "reg.io:443/a:1"),
            ("images.allow", "reg.io:5000/*/app", "reg.io:5000/team/app:1"),
            ("images.reject", "docker.io/*", "nginx"),
            ("images.reject", "nginx:latest", "nginx:1.27"),
            ("images.reject", "nginx:latest", "quay.io/nginx@D"),
            ("images.reject", "quay.io/team/app", "mirror.example/quay.io/team/app:1"),
            ("images.reject", "team/*", "quay.io/team/app:1"),
        ];
        assert_verdicts(false, &cases);
    }

    #[test]
    fn rejects_what_slips_past_the_real_module() {
        let cases = [
            ("registries.allow", "docker.io", "Team/app:1"),
            ("registries.allow", "ghcr.io", "[::1]:5000/app:1"),
            ("registries.reject", "GHCR.io:443", "ghcr.io/a/b:1"),
            ("registries.reject", "index.docker.io", "nginx"),
            ("registries.reject", "*.docker.io", "registry-1.docker.io:443/a/b:1"),
            ("images.allow", "nginx", "other.example/nginx:1"),
            ("images.allow", "quay.io/*", "docker.io/quay.io/app:1"),
            ("images.reject", "nginx:1", "DOCKER.IO/nginx:1"),
            ("images.reject", "nginx:1", "Index.Docker.io:443/nginx:1@D"),
            ("images.reject", "nginx@D", "nginx:1@D"),
            ("images.reject", "Reg.io:443/app:1", "reg.io/app:1"),
            ("images.reject", "docker.io/library/*", "registry-1.docker.io/nginx"),
            ("images.reject", "index.docker.io/*", "nginx"),
            ("images.reject", "*:1", "nginx:1@D"),
        ];
        assert_verdicts(false, &cases);
    }

    #[test]
    fn a_rejected_glob_with_a_port_covers_every_tag() {
        assert_verdicts(false, &[("images.reject", "reg.io:5000/*/app", "reg.io:5000/team/app:1")]);
    }
}
