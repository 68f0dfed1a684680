//! Exemptions: named rules lifted for some workloads, with a reason and an end.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::image_patterns::ImagePatterns;
use super::name_patterns::NamePatterns;
use super::{ConfigError, is_glob};
use crate::model::finding::ContainerRef;
use crate::model::object::Object;
use crate::model::rule::Rule;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    pub rules: Vec<Rule>,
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

impl TryFrom<String> for Expiry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let end_of_day = |date: Date| Ok(date.checked_add(1.day())?.to_zoned(TimeZone::UTC)?.timestamp());
        let end = if text.len() == "2027-06-30".len() { text.parse().and_then(end_of_day) } else { text.parse() };
        match end {
            Ok(end) => Ok(Self { text, end }),
            Err(_) => Err(format!("{text:?} is not a date (2027-06-30) or a time (2027-06-30T12:00:00Z)")),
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

/// What an exemption is sought for.
#[derive(Clone, Copy)]
pub struct Target<'t, 'a> {
    pub namespace: &'t str,
    pub object: &'t Object<'a>,
    /// `None` for the whole Pod or object.
    pub container: Option<ContainerRef<'a>>,
}

#[derive(Debug)]
struct Compiled {
    exemption: Exemption,
    namespaces: NamePatterns,
    images: Option<ImagePatterns>,
}

#[derive(Debug, Default)]
pub struct Exemptions {
    /// Those that name one namespace, so that a request meets only its own. Cluster-scoped objects are under "".
    by_namespace: HashMap<String, Vec<Compiled>>,
    by_glob: Vec<Compiled>,
}

impl Exemptions {
    pub fn new(exemptions: &[Exemption]) -> Result<Self, ConfigError> {
        let mut all = Self::default();
        for (index, exemption) in exemptions.iter().enumerate() {
            let compiled = Compiled::new(exemption)
                .map_err(|(field, problem)| ConfigError::new(format!("exemptions[{index}].{field}"), problem))?;
            match exemption.namespace.clone().unwrap_or_default() {
                pattern if is_glob(&pattern) => all.by_glob.push(compiled),
                name => all.by_namespace.entry(name).or_default().push(compiled),
            }
        }
        Ok(all)
    }

    pub fn cover(&self, rule: Rule, target: Target, now: Timestamp) -> bool {
        let named = self.by_namespace.get(target.namespace).into_iter().flatten();
        let is_for_rule = |it: &&Compiled| it.exemption.rules.contains(&rule);
        let globbed = self.by_glob.iter().filter(is_for_rule);
        let globbed = globbed.filter(|it| !target.namespace.is_empty() && it.namespaces.matches(target.namespace));
        named.filter(is_for_rule).chain(globbed).any(|it| !it.exemption.has_expired(now) && it.fits(target))
    }
}

impl Compiled {
    fn new(exemption: &Exemption) -> Result<Self, (&'static str, String)> {
        if exemption.rules.is_empty() {
            return Err(("rules", "name at least one rule".into()));
        }
        if exemption.reason.trim().is_empty() {
            return Err(("reason", "say why the exemption is needed".into()));
        }
        if exemption.namespace.is_none()
            && let Some(rule) = exemption.rules.iter().find(|rule| !rule.judges_cluster_scoped_objects())
        {
            return Err(("namespace", format!("{rule} needs a namespace or a glob, since anyone can copy a label")));
        }
        let images = exemption.image.as_deref().map(|pattern| ImagePatterns::new([pattern])).transpose();
        Ok(Self {
            exemption: exemption.clone(),
            namespaces: NamePatterns::of_namespaces(exemption.namespace.as_deref())
                .map_err(|why| ("namespace", why))?,
            images: images.map_err(|why| ("image", why))?,
        })
    }

    fn fits(&self, Target { object, container, .. }: Target) -> bool {
        let labels = object.pod().map_or(object.metadata.labels, |pod| pod.metadata.labels);
        let fits_container = |container: ContainerRef| {
            self.exemption.container.as_ref().is_none_or(|name| name == container.name)
                && self.images.as_ref().is_none_or(|images| images.matches(container.image))
        };
        self.exemption.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && match (container, object.pod()) {
                (Some(container), _) => fits_container(container),
                _ if self.exemption.container.is_none() && self.images.is_none() => true,
                (None, Some(pod)) => pod.containers().map(ContainerRef::from).all(fits_container),
                (None, None) => false,
            }
    }
}
