//! `explain`

use admission::rule::{Category, Rule, UnknownRule};
use model::text::wrap;
use report::plain_table;
use safeguards::all_rules;

use super::{Exit, terminal};

/// List the rules, or explain one with a bad and a good example
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl safeguards explain
  kubectl safeguards explain latest-tag")]
pub struct Explain {
    /// The rule's name
    #[arg(value_parser = find_explained)]
    rule: Option<&'static Rule>,
    /// Print every rule in Markdown
    #[arg(long, conflicts_with = "rule")]
    markdown: bool,
}

impl Explain {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        terminal::print(&match self.rule {
            Some(rule) => one_rule(rule),
            None if self.markdown => reference_page(),
            None => rule_table(),
        })?;
        Ok(Exit::Success)
    }
}

/// Also finds the API server's own plugins, which a configuration cannot name.
pub fn find_explained(name: &str) -> Result<&'static Rule, UnknownRule> {
    Rule::find(name, &scan::explained_rules().collect::<Vec<&Rule>>())
}

fn group(rule: &Rule) -> String {
    rule.pss_level().map_or("Safeguard".into(), |level| format!("{level:?}"))
}

fn when_it_applies(rule: &Rule) -> String {
    let when = match rule.category {
        Category::Plugin(_) => return "Kubernetes applies it, whatever the level and the exclusions are.".into(),
        Category::PodSecurity(level) => format!("Applies from `--pss-level {level:?}`."),
        Category::BestPractice | Category::Security => "Always applies.".into(),
    };
    let effect = if safeguards::has_mutator(rule) { "repaired where possible" } else { "denied" };
    format!("{when} At Enforce, a violation is {effect}.")
}

fn rule_table() -> String {
    let width = terminal::width().saturating_sub(41).max(30);
    let rows = all_rules().iter().map(|rule| [rule.to_string(), group(rule), wrap(rule.summary, width)]);
    plain_table(["RULE", "GROUP", "DEMANDS THAT"], rows)
}

fn one_rule(rule: &Rule) -> String {
    let paragraphs = [
        format!("{rule}: {}", rule.summary),
        rule.reason.into(),
        when_it_applies(rule),
        format!("Remedy: {}", rule.remedy),
    ];
    let text = paragraphs.map(|paragraph| wrap(&paragraph, terminal::width())).join("\n\n");
    let [bad, good] = [rule.bad, rule.good].map(|example| textwrap::indent(example, "  "));
    format!("{text}\n\nBad:\n\n{bad}\nGood:\n\n{good}")
}

/// This is `docs/rules.md`.
fn reference_page() -> String {
    let mut page = String::from(
        "# Rules\n\n`kubectl safeguards explain --markdown` prints this page. Each example shows its own rule \
         only.\n\n| Rule | Group | Demands that |\n|---|---|---|\n",
    );
    for rule in all_rules() {
        page += &format!("| [`{rule}`](#{rule}) | {} | {} |\n", group(rule), rule.summary);
    }
    for rule in all_rules() {
        let Rule { summary, reason, remedy, bad, good, .. } = rule;
        let paragraphs =
            [format!("{summary}. {}", when_it_applies(rule)), reason.to_string(), format!("**Remedy:** {remedy}")];
        let text = paragraphs.map(|paragraph| wrap(&paragraph, 120)).join("\n\n");
        page += &format!("\n## {rule}\n\n{text}\n\nBad:\n\n```yaml\n{bad}```\n\nGood:\n\n```yaml\n{good}```\n");
    }
    page
}
