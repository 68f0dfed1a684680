//! `trusted-repos`

use std::collections::BTreeSet;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Made, Native, invalid};
use crate::config::{ConfigError, Fields, is_glob};
use crate::groups::{Caller, Input, Outcome};
use crate::model::image::{ImageRef, canonical_glob, canonical_registry};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    registries: Lists,
    tags: Lists,
    images: Lists,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    allow: Vec<String>,
    reject: Vec<String>,
}

struct Filter {
    patterns: Vec<WildMatch>,
    is_allow_list: bool,
}

impl Filter {
    /// `spell` gives an entry as it is compared, or `None` where it is invalid.
    fn new(field: &str, lists: Lists, spell: impl Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let is_allow_list = !lists.allow.is_empty();
        if is_allow_list && !lists.reject.is_empty() {
            return invalid(field, "give allow or reject, and not both");
        }
        let pattern = |entry: &String| match spell(entry) {
            Some(spelled) => Ok(WildMatch::new(&spelled)),
            None => invalid(field, format!("{entry:?} is neither valid nor a glob")),
        };
        Ok(Self {
            patterns: lists.allow.iter().chain(&lists.reject).map(pattern).collect::<Result<_, _>>()?,
            is_allow_list,
        })
    }

    fn refuses(&self, spellings: &[&str]) -> bool {
        self.patterns.iter().any(|pattern| spellings.iter().any(|text| pattern.matches(text))) != self.is_allow_list
    }
}

struct TrustedRepos {
    registries: Filter,
    tags: Filter,
    images: Filter,
}

pub fn new(settings: &Fields) -> Made {
    let Settings { registries, tags, images } = super::read(settings)?;
    let tag = |entry: &str| (is_glob(entry) || ImageRef::parse(&format!("a:{entry}")).is_some()).then(|| entry.into());
    let image = |entry: &str| match is_glob(entry) {
        true => Some(canonical_glob(entry)),
        false => ImageRef::parse(entry).map(|it| it.canonical().in_full()),
    };
    Ok(Box::new(TrustedRepos {
        registries: Filter::new("registries", registries, |entry| {
            Some(canonical_registry(entry).to_ascii_lowercase())
        })?,
        tags: Filter::new("tags.reject", Lists { allow: Vec::new(), ..tags }, tag)?,
        images: Filter::new("images", images, image)?,
    }))
}

impl TrustedRepos {
    fn refuses_image(&self, image: ImageRef) -> bool {
        if self.images.patterns.is_empty() {
            return false;
        }
        let forms: Vec<String> = image.forms().collect();
        let mut spellings: Vec<&str> = forms.iter().map(String::as_str).collect();
        // As in the real module, a rejected name is rejected from any registry. An allowed one is not allowed from any.
        let elsewhere = ImageRef { registry: crate::model::image::DOCKER_HUB, ..image }.name();
        if !self.images.is_allow_list {
            spellings.push(&elsewhere);
        }
        if !self.images.is_allow_list || elsewhere == forms[0] {
            spellings.extend(forms[0].split_once('/').map(|(_, repository)| repository));
        }
        self.images.refuses(&spellings)
    }
}

impl Native for TrustedRepos {
    fn judge(&self, input: &Input, caller: &Caller) -> Result<Outcome, String> {
        let [mut registries, mut tags, mut images]: [BTreeSet<&str>; 3] = Default::default();
        let mut first_at_fault = None;
        for container in input.pod()?.iter().flat_map(|pod| pod.containers()) {
            caller.check_time()?;
            if let Some(image) = ImageRef::parse(container.image).map(ImageRef::canonical) {
                let is_foreign = self.registries.refuses(&[&image.registry.to_ascii_lowercase()]);
                registries.extend(is_foreign.then_some(image.registry));
                tags.extend(image.implied_tag().filter(|tag| self.tags.refuses(&[tag])));
                images.extend(self.refuses_image(image).then_some(container.image));
            } else {
                images.insert(container.image);
            }
            if registries.len() + tags.len() + images.len() > 0 {
                first_at_fault.get_or_insert(container);
            }
        }
        let Some(container) = first_at_fault else { return Ok(Outcome::Accepted) };
        let lists = [("registries", registries), ("tags", tags), ("images", images)];
        let errors: Vec<String> = lists
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| [what, " not allowed: ", &Vec::from_iter(names).join(", ")].concat())
            .collect();
        Ok(Outcome::rejected(
            ["not allowed, reported errors: ", &errors.join("; ")].concat(),
            &container.path(&["image"]),
        ))
    }
}
