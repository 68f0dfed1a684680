//! Patterns for image references: a prefix that ends at a boundary, or a glob.

use std::collections::HashSet;

use globset::{GlobBuilder, GlobSet};
use model::image::{DOCKER_HUB, ImageRef};

use super::PatternError;

#[derive(Clone, Debug, Default)]
pub struct ImagePatterns {
    /// The registries that the patterns name, which may be globs.
    registries: Vec<String>,
    prefixes: HashSet<String>,
    globs: GlobSet,
}

impl ImagePatterns {
    pub fn new<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<Self, PatternError> {
        let mut prefixes = HashSet::new();
        let mut globs = GlobSet::builder();
        let mut registries = Vec::new();
        for written in patterns {
            if written.is_empty() || written.contains("://") || written.contains(['^', '$', '\\', '+', '(', '|', ' ']) {
                return Err(PatternError::Image(written.into()));
            }
            for pattern in readings(written) {
                registries.extend(pattern.split('/').next().map(String::from));
                let is_glob = |text: &str| text.contains(['*', '?', '[', '{']);
                match pattern.strip_suffix("/*").filter(|parent| !is_glob(parent)) {
                    Some(parent) => _ = prefixes.insert(format!("{parent}/")),
                    None if !is_glob(&pattern) => _ = prefixes.insert(pattern),
                    None => {
                        let glob = GlobBuilder::new(&glob_form(&pattern)).literal_separator(true).build();
                        globs.add(glob.map_err(|error| PatternError::ImageGlob {
                            pattern: written.into(),
                            problem: error.kind().clone(),
                        })?);
                    }
                }
            }
        }
        Ok(Self { registries, prefixes, globs: globs.build()? })
    }

    pub fn is_empty(&self) -> bool {
        self.prefixes.is_empty() && self.globs.is_empty()
    }

    pub fn names_registry(&self, registry: &str) -> bool {
        self.registries.iter().any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(registry))
    }

    pub fn matches(&self, image: &str) -> bool {
        let Some(image) = ImageRef::parse(image) else { return false };
        let name = image.name();
        let under_prefix = |(slash, _): (usize, &str)| {
            self.prefixes.contains(&name[..slash]) || self.prefixes.contains(&name[..=slash])
        };
        let is_named = |reference: &str| {
            self.prefixes.contains(reference) || (!self.globs.is_empty() && self.globs.is_match(glob_form(reference)))
        };
        name.match_indices('/').any(under_prefix) || is_named(&name) || image.tagged_forms().any(|form| is_named(&form))
    }
}

/// The pattern with its registry spelled out. `redis:7` has two readings: an image, and a registry with a port.
fn readings(pattern: &str) -> Vec<String> {
    let (first, path) = pattern.split_once('/').map_or((pattern, None), |(first, path)| (first, Some(path)));
    let (host, port) = first.split_once(':').map_or((first, None), |(host, port)| (host, Some(port)));
    let on_registry = |registry: &str| {
        let registry = registry.to_ascii_lowercase();
        let registry = if registry == "index.docker.io" { DOCKER_HUB } else { &registry };
        format!("{registry}/{}", path.filter(|path| !path.is_empty()).unwrap_or("*"))
    };
    let official = |name: &str| format!("{DOCKER_HUB}/library/{name}");
    let is_registry = host.contains('.') || matches!(first, "localhost" | "*" | "**") || host == "localhost";
    match path {
        // `docker.io/nginx` is an official image; `docker.io/bitnami` is an account.
        Some(name) if first == DOCKER_HUB && !name.is_empty() && !name.contains(['/', '*']) => {
            vec![on_registry(first), official(name)]
        }
        _ if is_registry || (path.is_some() && port.is_some()) => vec![on_registry(first)],
        Some("") => vec![format!("{DOCKER_HUB}/{first}/*")],
        Some(_) => vec![format!("{DOCKER_HUB}/{pattern}")],
        None if port.is_some_and(|port| port.parse::<u16>().is_ok()) => vec![on_registry(first), official(pattern)],
        None => vec![official(pattern)],
    }
}

/// Hides every `/` but the first, so that a wildcard spans a repository's path but never reaches out of the registry:
/// `*.azurecr.io/*` must not match `evil.example/x.azurecr.io/app`.
fn glob_form(reference: &str) -> String {
    let (registry, path) = reference.split_once('/').unwrap_or((reference, ""));
    format!("{}/{}", registry.replace("**", "*"), path.replace('/', " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_at_boundaries_only() {
        let pinned = format!("reg.io/app:1@sha256:{}", "a".repeat(64));
        for (pattern, image, expected) in [
            ("reg.io", "reg.io/a/b:1", true),
            ("reg.io/", "reg.io/a", true),
            ("reg.io", "reg.io.example.com/a", false),
            ("reg.io", "reg.io:5000/a", false),
            ("reg.io", "reg.io", false),
            ("reg.io:5000", "reg.io:5000/a", true),
            ("reg:5000", "reg:5000/a", true),
            ("localhost:5000/idle", "localhost:5000/idle:1.0", true),
            ("reg.io/team", "reg.io/team/app:1", true),
            ("reg.io/team", "reg.io/team-b/app:1", false),
            ("reg.io/app:1", "reg.io/app:10", false),
            ("reg.io/app:1", &pinned, true),
            ("reg.io/app:1.*", "reg.io/app:1.5", true),
            ("reg.io/app@sha256:*", &pinned, true),
            ("docker.io/library/*", "nginx", true),
            ("docker.io/library/*", "bitnami/redis", false),
            ("docker.io/nginx", "nginx:1", true),
            ("nginx", "docker.io/library/nginx:1", true),
            ("nginx*", "nginx.evil.example/app", false),
            ("redis:7", "redis:7", true),
            ("bitnami/*", "bitnami/redis:7", true),
            ("*.azurecr.io/*", "mine.azurecr.io/a/b:1", true),
            ("*.azurecr.io", "mine.azurecr.io/a/b:1", true),
            ("*.azurecr.io/*", "evil.example/x.azurecr.io/app", false),
            ("reg.io/*/app", "reg.io/a/b/app:1", true),
            ("*", "nginx", true),
            ("*", "Not An Image", false),
        ] {
            assert_eq!(ImagePatterns::new([pattern]).unwrap().matches(image), expected, "{pattern} on {image}");
        }
    }

    #[test]
    fn a_regular_expression_or_a_url_is_refused() {
        for pattern in ["^reg\\.io/.+$", "https://reg.io", "reg.io/[a", ""] {
            assert!(ImagePatterns::new([pattern]).is_err(), "{pattern}");
        }
    }
}
