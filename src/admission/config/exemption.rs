//! Exemptions: named rules lifted for some workloads, with a reason and an end.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use model::object::Object;
use serde::{Deserialize, Serialize};

use super::image_patterns::ImagePatterns;
use super::name_patterns::NamePatterns;
use super::{ConfigError, is_glob};
use crate::Environment;
use crate::finding::ContainerRef;
use crate::rule::Rule;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    pub rules: Vec<String>,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Expiry>,
}

/// A date, which lasts through that day in UTC, or an RFC 3339 time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expiry {
    pub text: String,
    pub end: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a date (2027-06-30) or a time (2027-06-30T12:00:00Z)")]
pub struct InvalidExpiry(String);

impl TryFrom<String> for Expiry {
    type Error = InvalidExpiry;

    fn try_from(text: String) -> Result<Self, InvalidExpiry> {
        let end_of_day = |date: Date| Ok(date.checked_add(1.day())?.to_zoned(TimeZone::UTC)?.timestamp());
        let end = if text.len() == "2027-06-30".len() { text.parse().and_then(end_of_day) } else { text.parse() };
        match end {
            Ok(end) => Ok(Self { text, end }),
            Err(_) => Err(InvalidExpiry(text)),
        }
    }
}

impl From<Expiry> for String {
    fn from(expiry: Expiry) -> Self {
        expiry.text
    }
}

impl Exemption {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.as_ref().is_some_and(|expiry| expiry.end <= now)
    }
}

#[derive(Debug)]
struct CheckedExemption {
    rules: Vec<&'static Rule>,
    exemption: Exemption,
    namespaces: NamePatterns,
    images: Option<ImagePatterns>,
}

#[derive(Debug, Default)]
pub struct Exemptions {
    /// Those that name one namespace, so that a request meets only its own. Cluster-scoped objects are under "".
    by_namespace: HashMap<String, Vec<CheckedExemption>>,
    by_glob: Vec<CheckedExemption>,
}

impl Exemptions {
    pub fn new(exemptions: &[Exemption], rules: &[&'static Rule]) -> Result<Self, ConfigError> {
        let mut all = Self::default();
        for (index, exemption) in exemptions.iter().enumerate() {
            let checked = CheckedExemption::new(exemption, rules)
                .map_err(|error| error.under(&format!("exemptions[{index}]")))?;
            match exemption.namespace.clone().unwrap_or_default() {
                pattern if is_glob(&pattern) => all.by_glob.push(checked),
                name => all.by_namespace.entry(name).or_default().push(checked),
            }
        }
        Ok(all)
    }

    /// Everything that depends on the object alone is settled here, once, so that cost stays linear in the request.
    pub fn for_object(&self, object: &Object, namespace: &str, environment: &dyn Environment) -> ObjectExemptions<'_> {
        let named = self.by_namespace.get(namespace).into_iter().flatten();
        let globbed = self.by_glob.iter().filter(|it| !namespace.is_empty() && it.namespaces.matches(namespace));
        let mut applicable = Vec::new();
        for checked in named.chain(globbed) {
            if !checked.exemption.has_expired(environment.now()) && checked.matches_labels(object) {
                applicable.push(Applicable { checked, covers_whole_object: checked.covers_whole(object) });
            }
        }
        ObjectExemptions(applicable)
    }
}

/// The exemptions that are in force for one object.
pub struct ObjectExemptions<'e>(Vec<Applicable<'e>>);

struct Applicable<'e> {
    checked: &'e CheckedExemption,
    covers_whole_object: bool,
}

impl ObjectExemptions<'_> {
    /// `container` is `None` for a finding about the whole Pod or object.
    pub fn cover(&self, rule: &Rule, container: Option<ContainerRef>) -> bool {
        let mut for_rule = self.0.iter().filter(|it| it.checked.rules.contains(&rule));
        for_rule.any(|it| it.covers_whole_object || container.is_some_and(|container| it.checked.covers(container)))
    }
}

impl CheckedExemption {
    fn new(exemption: &Exemption, known: &[&'static Rule]) -> Result<Self, ConfigError> {
        let mut rules = Vec::new();
        for (index, name) in exemption.rules.iter().enumerate() {
            rules.push(Rule::find(name, known).map_err(|error| ConfigError::new(format!("rules[{index}]"), error))?);
        }
        if exemption.rules.is_empty() {
            return Err(ConfigError::new("rules", "name at least one rule"));
        }
        if exemption.reason.trim().is_empty() {
            return Err(ConfigError::new("reason", "say why the exemption is needed"));
        }
        if exemption.namespace.is_none()
            && let Some(rule) = rules.iter().find(|rule| rule.built_in_kinds().all(|kind| kind.is_namespaced))
        {
            return Err(ConfigError::new(
                "namespace",
                format!("{rule} needs a namespace or a glob, since anyone can copy a label"),
            ));
        }
        let images = exemption.image.as_deref().map(|pattern| ImagePatterns::new([pattern])).transpose();
        Ok(Self {
            rules,
            exemption: exemption.clone(),
            namespaces: NamePatterns::of_namespaces(exemption.namespace.as_deref())
                .map_err(|why| ConfigError::new("namespace", why))?,
            images: images.map_err(|why| ConfigError::new("image", why))?,
        })
    }

    fn matches_labels(&self, object: &Object) -> bool {
        let labels = object.pod().map_or(object.metadata.labels, |pod| pod.metadata.labels);
        self.exemption.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    fn covers(&self, container: ContainerRef) -> bool {
        self.exemption.container.as_ref().is_none_or(|name| name == container.name)
            && self.images.as_ref().is_none_or(|images| images.matches(container.image))
    }

    fn covers_whole(&self, object: &Object) -> bool {
        if self.exemption.container.is_none() && self.images.is_none() {
            return true;
        }
        object.pod().is_some_and(|pod| pod.containers_with_known_image().all(|container| self.covers(container.into())))
    }
}
