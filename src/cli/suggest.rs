//! The output of `dry-run --suggest-pss`.

use admission::config::{PssLevel, PssVersion};
use model::namespace::LABEL_PREFIX;
use model::text::printable;
use report::Format;
use scan::suggestion::{Suggestion, Suggestions};
use serde_json::{Value, json};
use source::Diagnostic;

use super::present::print_errors;
use super::{Exit, terminal};

pub fn print(
    suggestions: &Suggestions,
    errors: &[Diagnostic],
    version: PssVersion,
    format: Format,
) -> anyhow::Result<Exit> {
    anyhow::ensure!(
        !suggestions.0.is_empty() || !errors.is_empty(),
        "no namespaced object was found, so there is nothing to suggest"
    );
    let command = |namespace: &str, level: PssLevel| {
        let pin = if version == PssVersion::Latest {
            String::new()
        } else {
            format!(" {LABEL_PREFIX}enforce-version={version}")
        };
        let name = shell_words::quote(&printable(namespace)).into_owned();
        format!("kubectl label --overwrite namespace {name} {LABEL_PREFIX}enforce={}{pin}", level.label())
    };
    let as_data = |(name, it): (&String, &Suggestion)| {
        let command = command(name, it.level);
        json!({"namespace": name, "level": it.level.label(), "blockers": it.blockers, "command": command})
    };
    // Everything but the commands is a comment, so the text is also a script.
    let as_text = |(name, it): (&String, &Suggestion)| {
        let next = if it.level == PssLevel::Privileged { PssLevel::Baseline } else { PssLevel::Restricted };
        let but = if it.blockers.is_empty() { String::new() } else { format!(". Not {}, because of:", next.label()) };
        let blockers: String =
            it.blockers.iter().map(|it| format!("#   {}: {}\n", printable(&it.object), it.reasons)).collect();
        format!("# {} meets {}{but}\n{blockers}{}\n", printable(name), it.level.label(), command(name, it.level))
    };
    let namespaces: Vec<Value> = suggestions.0.iter().map(as_data).collect();
    let data = json!({"version": 1, "errors": errors, "namespaces": namespaces});
    terminal::print(&match format {
        Format::Json => serde_json::to_string_pretty(&data)?,
        Format::Yaml => model::yaml::to_string(&data)?,
        _ => suggestions.0.iter().map(as_text).collect::<Vec<String>>().join("\n"),
    })?;
    Ok(print_errors(errors))
}
