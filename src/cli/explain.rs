//! `explain`

use super::{Exit, terminal};
use crate::engine::explanation;
use crate::model::rule::Rule;
use crate::model::text::wrap;
use crate::pod_security;
use crate::report::plain_table;

/// List the rules, or explain one with a bad and a good example
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards explain
  kubectl safeguards explain latest-tag")]
pub struct Explain {
    /// The rule's name
    #[arg(value_parser = parse_rule)]
    rule: Option<Rule>,
    /// Print every rule in Markdown
    #[arg(long, conflicts_with = "rule")]
    markdown: bool,
}

impl Explain {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        terminal::print(&match self.rule {
            Some(rule) => one_rule(rule),
            None if self.markdown => reference(),
            None => {
                let row = |rule: Rule| {
                    [
                        rule.to_string(),
                        group(rule),
                        wrap(explanation(rule).summary, terminal::width().saturating_sub(41).max(30)),
                    ]
                };
                plain_table(["RULE", "GROUP", "DEMANDS THAT"], Rule::all().map(row))
            }
        })?;
        Ok(Exit::Success)
    }
}

fn parse_rule(name: &str) -> Result<Rule, String> {
    if name.eq_ignore_ascii_case(Rule::Admission.name()) { Ok(Rule::Admission) } else { name.parse() }
}

fn group(rule: Rule) -> String {
    pod_security::level_of(rule).map_or("Safeguard".into(), |level| format!("{level:?}"))
}

fn applies(rule: Rule) -> String {
    if rule == Rule::Admission {
        return "It follows the namespace's labels, whatever the level and the exclusions are.".into();
    }
    let when = if rule.is_pod_security() {
        format!("Applies from `--pss-level {}`.", group(rule))
    } else {
        "Always applies.".into()
    };
    format!(
        "{when} At Enforce, a violation is {}.",
        if rule.has_mutator() { "repaired where possible" } else { "denied" }
    )
}

fn one_rule(rule: Rule) -> String {
    let (it, width) = (explanation(rule), terminal::width());
    let paragraphs =
        [format!("{rule}: {}", it.summary), it.reason.into(), applies(rule), format!("Remedy: {}", it.remedy)];
    let [bad, good] = [it.bad, it.good].map(|example| textwrap::indent(example, "  "));
    format!("{}\n\nBad:\n\n{bad}\nGood:\n\n{good}", paragraphs.map(|paragraph| wrap(&paragraph, width)).join("\n\n"))
}

fn reference() -> String {
    let mut page = String::from(
        "# Rules\n\n`kubectl safeguards explain --markdown` prints this page. Each example shows its own rule \
         only.\n\n| Rule | Group | Demands that |\n|---|---|---|\n",
    );
    page.extend(
        Rule::all().map(|rule| format!("| [`{rule}`](#{rule}) | {} | {} |\n", group(rule), explanation(rule).summary)),
    );
    page.extend(Rule::all().map(|rule| {
        let it = explanation(rule);
        let text =
            [format!("{}. {}", it.summary, applies(rule)), it.reason.into(), format!("**Remedy:** {}", it.remedy)];
        let text = text.map(|paragraph| wrap(&paragraph, 120)).join("\n\n");
        format!("\n## {rule}\n\n{text}\n\nBad:\n\n```yaml\n{}```\n\nGood:\n\n```yaml\n{}```\n", it.bad, it.good)
    }));
    page
}
