//! Container image references.

pub const DOCKER_HUB: &str = "docker.io";

/// A valid reference. Unlike a runtime's, it remembers whether a tag was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageRef<'a> {
    pub registry: &'a str,
    pub repository: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> ImageRef<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let image = Self::split(text);
        let valid = is_registry(image.registry)
            && image.registry.len() + image.repository.len() < 255
            && image.repository.split('/').all(is_path_component)
            && image.tag.is_none_or(is_tag)
            && image.digest.is_none_or(is_digest);
        valid.then_some(image)
    }

    /// The parts of a reference that may be invalid, such as one with a `${VARIABLE}` left in it.
    pub fn split(text: &'a str) -> Self {
        let (named, digest) = text.split_once('@').map_or((text, None), |(named, digest)| (named, Some(digest)));
        let (name, tag) = match named.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (named, None),
        };
        let (registry, repository) = match name.split_once('/') {
            Some(("index.docker.io", repository)) => (DOCKER_HUB, repository),
            Some((first, repository)) if names_a_registry(first) => (first, repository),
            _ => (DOCKER_HUB, name),
        };
        Self { registry, repository, tag, digest }
    }

    /// With one spelling for each registry, so that another cannot slip past a list of rejected names.
    pub fn canonical(self) -> Self {
        Self { registry: canonical_registry(self.registry), ..self }
    }

    /// The tag that a runtime pulls.
    pub fn implied_tag(&self) -> Option<&'a str> {
        if self.tag.is_none() && self.digest.is_none() { Some("latest") } else { self.tag }
    }

    /// Registry and repository in full: `nginx` is `docker.io/library/nginx`.
    pub fn name(&self) -> String {
        let registry = self.registry.to_ascii_lowercase();
        let library = if registry == DOCKER_HUB && !self.repository.contains('/') { "library/" } else { "" };
        [&registry, "/", library, self.repository].concat()
    }

    /// The full name, with the tag and the digest that it has.
    pub fn in_full(&self) -> String {
        let mut text = self.name();
        text.extend(self.tag.into_iter().flat_map(|tag| [":", tag]));
        text.extend(self.digest.into_iter().flat_map(|digest| ["@", digest]));
        text
    }

    /// The full name with the tag, with the digest, and with both. With the name alone, these are the ways in which a
    /// list can name this image.
    pub fn tagged_forms(self) -> impl Iterator<Item = String> {
        let tag = self.implied_tag();
        let forms = [
            tag.map(|_| Self { tag, digest: None, ..self }),
            self.digest.map(|_| Self { tag: None, ..self }),
            tag.and(self.digest).map(|_| Self { tag, ..self }),
        ];
        forms.into_iter().flatten().map(|form| form.in_full())
    }

    /// The forms with the canonical registry, and with what Docker Hub's names may leave out.
    pub fn spellings(self) -> Vec<String> {
        // The empty tag is for `app:*`, which must also cover `app@DIGEST`.
        let any_tag = Self { tag: Some(""), digest: None, ..self.canonical() }.in_full();
        let in_full: Vec<String> = self.canonical().tagged_forms().chain([self.canonical().name(), any_tag]).collect();
        let shortenings = [("docker.io/", ""), ("docker.io/library/", ""), ("docker.io/library/", "docker.io/")];
        let shortened =
            |full: &String| shortenings.map(|(long, short)| Some([short, full.strip_prefix(long)?].concat()));
        in_full.iter().flat_map(shortened).flatten().chain(in_full.clone()).collect()
    }
}

pub fn canonical_registry(registry: &str) -> &str {
    let host = registry.strip_suffix(":443").unwrap_or(registry);
    let is_hub = ["index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(host));
    if is_hub { DOCKER_HUB } else { host }
}

/// A glob over whole references, with its registry as [`ImageRef::canonical`] and [`ImageRef::name`] spell it.
pub fn canonical_glob(glob: &str) -> String {
    let Some((registry, rest)) = glob.split_once('/') else { return glob.into() };
    [&canonical_registry(registry).to_ascii_lowercase(), "/", rest].concat()
}

fn names_a_registry(first_component: &str) -> bool {
    first_component == "localhost" || first_component.bytes().any(|b| matches!(b, b'.' | b':' | b'A'..=b'Z'))
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| port.starts_with(|first| first != '0') && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    }
}

fn is_path_component(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    text.starts_with(is_word) && text.ends_with(is_word) && text.split(is_word).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-'))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised_and_tags_remembered() {
        for (text, name, tag) in [
            ("nginx", "docker.io/library/nginx", None),
            ("index.docker.io/nginx:1", "docker.io/library/nginx", Some("1")),
            ("bitnami/redis:latest", "docker.io/bitnami/redis", Some("latest")),
            ("reg:5000/app", "reg:5000/app", None),
            ("localhost/a__b/c--d:v1.0", "localhost/a__b/c--d", Some("v1.0")),
            ("Reg.IO/app", "reg.io/app", None),
            ("[::1]:5000/app", "[::1]:5000/app", None),
        ] {
            let image = ImageRef::parse(text).unwrap();
            assert_eq!((image.name().as_str(), image.tag), (name, tag));
        }
    }

    #[test]
    fn what_a_runtime_cannot_pull_does_not_parse() {
        for text in ["", "Nginx", "nginx:", "a//b", "a/../b", "nginx@sha256:12", "https://reg.io/a", " nginx", "a:b:c"]
        {
            assert_eq!(ImageRef::parse(text), None, "{text}");
        }
    }
}
