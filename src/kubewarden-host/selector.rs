//! Label and field selectors, in kubectl's syntax.

pub struct Requirement<'r> {
    pub key: &'r str,
    /// With none, any value.
    values: Option<Vec<&'r str>>,
    is_negated: bool,
}

impl Requirement<'_> {
    pub fn holds(&self, value: Option<&str>) -> bool {
        value.is_some_and(|value| self.values.as_ref().is_none_or(|values| values.contains(&value))) != self.is_negated
    }
}

/// A selector as kubectl takes it.
pub fn requirements(selector: &str) -> Result<Vec<Requirement<'_>>, String> {
    let mut is_in_set = false;
    let parts = selector.split(|character| {
        is_in_set = character == '(' || (is_in_set && character != ')');
        character == ',' && !is_in_set
    });
    let requirement = |part| -> Option<Requirement> {
        let (is_absent, part) = str::strip_prefix(part, '!').map_or((false, part), |rest| (true, rest.trim_start()));
        let (key, rest) = part.split_at(part.find([' ', '=', '!', '<', '>']).unwrap_or(part.len()));
        let operator = ["!=", "==", "=", "notin", "in", ""].into_iter().find(|it| rest.trim_start().starts_with(it))?;
        let values = rest.trim_start()[operator.len()..].trim_matches([' ', '(', ')']).split(',').map(str::trim);
        let (values, is_negated) =
            ((!operator.is_empty()).then(|| values.collect()), matches!(operator, "!=" | "notin"));
        (values.is_some() || rest.is_empty()).then_some(Requirement {
            key,
            values,
            is_negated: is_negated || is_absent,
        })
    };
    let parsed: Option<Vec<Requirement>> =
        parts.map(str::trim).filter(|part| !part.is_empty()).map(requirement).collect();
    parsed.ok_or_else(|| format!("its selector {selector:?} cannot be read"))
}
