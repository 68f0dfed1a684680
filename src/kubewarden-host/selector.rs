//! Label and field selectors in kubectl's syntax, such as `app in (web, db),!canary`.
//!
//! kube's `Selector` can print this syntax, but has no parser for it.

use kubewarden::HostError;

pub(crate) struct ParsedSelector<'s>(Vec<SelectorRequirement<'s>>);

struct SelectorRequirement<'s> {
    key: &'s str,
    /// With `None`, the key only has to exist.
    values: Option<Vec<&'s str>>,
    is_negated: bool,
}

impl<'s> ParsedSelector<'s> {
    pub(crate) fn parse(selector: &'s str) -> Result<Self, HostError> {
        let requirements: Option<Vec<_>> = split_requirements(selector).map(SelectorRequirement::parse).collect();
        requirements.map(Self).ok_or_else(|| HostError::InvalidSelector(selector.into()))
    }

    /// `value_of` gives an object's value for a key, or `None` if it has none.
    pub(crate) fn matches<'o>(&self, value_of: impl Fn(&str) -> Option<&'o str>) -> bool {
        self.0.iter().all(|requirement| requirement.matches(value_of(requirement.key)))
    }
}

/// Splits at the commas that are not inside parentheses.
fn split_requirements(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_in_parentheses = false;
    let is_separator = move |character: char| {
        match character {
            '(' => is_in_parentheses = true,
            ')' => is_in_parentheses = false,
            _ => {}
        }
        character == ',' && !is_in_parentheses
    };
    selector.split(is_separator).map(str::trim).filter(|part| !part.is_empty())
}

impl<'s> SelectorRequirement<'s> {
    /// Returns `None` for an operator that is not supported, such as `>`.
    fn parse(text: &'s str) -> Option<Self> {
        let has_not = text.starts_with('!');
        let text = text.strip_prefix('!').unwrap_or(text).trim_start();
        let key_end = text.find([' ', '=', '!', '<', '>']).unwrap_or(text.len());
        let (key, rest) = text.split_at(key_end);
        if rest.is_empty() {
            return Some(Self { key, values: None, is_negated: has_not });
        }
        let rest = rest.trim_start();
        let operator = ["!=", "==", "=", "notin", "in"].into_iter().find(|operator| rest.starts_with(operator))?;
        let values = rest[operator.len()..].trim_matches([' ', '(', ')']).split(',').map(str::trim).collect();
        Some(Self { key, values: Some(values), is_negated: has_not || matches!(operator, "!=" | "notin") })
    }

    fn matches(&self, value: Option<&str>) -> bool {
        let is_found = match (value, &self.values) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(value), Some(values)) => values.contains(&value),
        };
        if self.is_negated { !is_found } else { is_found }
    }
}
