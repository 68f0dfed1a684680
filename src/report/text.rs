//! Findings as a compiler shows them, grouped by rule, with repeats folded.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use admission::finding::Action;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use console::Style;
use model::text::{counted, printable, wrap};
use source::Provenance;

use super::excerpt::Excerpt;
use super::{ObjectResult, Report, ReportedFinding, ReportedRule, plain_table};

/// For each rule: how many findings get an excerpt, and how many are listed at all.
const EXCERPTS: usize = 3;
const LISTED: usize = 25;

#[derive(Clone, Copy)]
pub struct TextOptions {
    pub colour: bool,
    pub is_terminal: bool,
    /// An audit lists them only when asked.
    pub lists_findings: bool,
    pub width: usize,
    /// Fold nothing.
    pub verbose: bool,
    /// Only findings that deny or warn.
    pub quiet: bool,
}

impl TextOptions {
    pub(super) fn paint(self, style: Style, text: &str) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    fn limit(self) -> usize {
        if self.verbose { usize::MAX } else { LISTED }
    }
}

type Listed<'r, 's> = (&'r ObjectResult<'s>, &'r ReportedFinding);

pub fn write(report: &Report, options: TextOptions, out: &mut dyn Write) -> std::io::Result<()> {
    let mut by_rule: BTreeMap<(Action, &ReportedRule), Vec<Listed>> = BTreeMap::new();
    let listed: &[ObjectResult] = if options.lists_findings { &report.results } else { &[] };
    for result in listed {
        for finding in result.findings.iter().filter(|finding| !options.quiet || finding.action <= Action::Warn) {
            by_rule.entry((finding.action, &finding.rule)).or_default().push((result, finding));
        }
    }
    for entries in by_rule.values() {
        write_rule(entries, options, out)?;
    }
    if let Some(audit) = &report.audit {
        return super::dashboard::write(report, audit, options, out);
    }
    write_diffs(report, options, out)?;
    if !options.quiet {
        write_changes(report, options, out)?;
        write_summary(report, &by_rule, options, out)?;
    }
    Ok(())
}

/// `web.yaml:17:16: denied[latest-tag] Deployment shop/web: …`
pub fn one_line(result: &ObjectResult, finding: &ReportedFinding) -> String {
    let place = result.place(finding).map(|place| place + ": ").unwrap_or_default();
    [&place, finding.action.past_tense(), "[", finding.rule.name(), "] ", &result.title(), ": ", &finding.message]
        .concat()
}

fn write_rule(entries: &[Listed], options: TextOptions, out: &mut dyn Write) -> std::io::Result<()> {
    let mut advised: HashSet<&str> = HashSet::new();
    let mut ends_in_list = false;
    for (index, (result, finding)) in entries.iter().enumerate().take(options.limit()) {
        let is_new_advice = finding.action != Action::Exempt && advised.insert(&finding.remedy);
        if is_new_advice || (index < EXCERPTS && finding.action != Action::Exempt) {
            let gap = if std::mem::take(&mut ends_in_list) { "\n" } else { "" };
            writeln!(out, "{gap}{}\n", diagnostic(result, finding, is_new_advice, options))?;
        } else {
            writeln!(out, "{}", printable(&one_line(result, finding)))?;
            ends_in_list = true;
        }
    }
    if let Some((_, finding)) = entries.get(options.limit()) {
        writeln!(out, "... and {} more for {}; --verbose lists them all", entries.len() - LISTED, finding.rule)?;
    }
    if ends_in_list { writeln!(out) } else { Ok(()) }
}

fn diagnostic(result: &ObjectResult, finding: &ReportedFinding, with_remedy: bool, options: TextOptions) -> String {
    let level = if finding.action == Action::Deny { Level::ERROR } else { Level::WARNING };
    let title = level.with_name(finding.action.past_tense()).primary_title(printable(&finding.message));
    let mut group = Group::with_title(title.id(finding.rule.name()));
    let is_rendered = result.location.is_some_and(|location| location.source.provenance == Provenance::Rendered);
    let label = |place: &str| [printable(place).as_ref(), if is_rendered { " (rendered)" } else { "" }].concat();
    let quoted = result.location.filter(|location| location.may_be_quoted);
    if let Some((location, excerpt)) =
        quoted.and_then(|location| Some((location, Excerpt::at(location.source, finding.offset as usize)?)))
    {
        let last_key = finding.path.rsplit_once('.').map_or(&*finding.path, |(_, key)| key);
        let mark = AnnotationKind::Primary
            .span(excerpt.underlined)
            .label(finding.is_missing.then(|| format!("no {}", printable(last_key))));
        group = group.element(
            Snippet::source(excerpt.text).path(label(&location.source.name)).line_start(excerpt.line).annotation(mark),
        );
    } else if let Some(place) = result.place(finding) {
        group = group.element(annotate_snippets::Origin::path(label(&place)));
    }
    let wrapped = |text: &str| wrap(&printable(text), options.width.saturating_sub(14).max(40));
    group =
        group.element(Level::NOTE.with_name("in").message(wrapped(&format!("{}, {}", result.title(), finding.path))));
    if with_remedy {
        group = group.element(Level::HELP.message(wrapped(&finding.remedy)));
    }
    let renderer = if options.colour { Renderer::styled() } else { Renderer::plain() };
    renderer.term_width(options.width).render(&[group])
}

fn write_diffs(report: &Report, options: TextOptions, out: &mut dyn Write) -> std::io::Result<()> {
    for diff in report.results.iter().filter_map(|result| result.diff.as_ref()) {
        for line in diff.lines() {
            let style = match line.as_bytes().first() {
                Some(b'+') => Style::new().green(),
                Some(b'-') => Style::new().red(),
                Some(b'@') => Style::new().cyan(),
                _ => Style::new(),
            };
            writeln!(out, "{}", options.paint(style, &printable(line)))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_changes(report: &Report, options: TextOptions, out: &mut dyn Write) -> std::io::Result<()> {
    let mutated: Vec<&ObjectResult> = report.results.iter().filter(|result| !result.mutations.is_empty()).collect();
    for result in mutated.iter().take(options.limit()) {
        writeln!(out, "{}: {}", options.paint(Style::new().cyan().bold(), "mutated"), printable(&result.title()))?;
        for mutation in result.mutations.iter().take(options.limit()) {
            let line = wrap(&format!("[{}] {}", mutation.rule, printable(&mutation.message)), options.width - 4);
            writeln!(out, "  {}", line.replace('\n', "\n    "))?;
        }
    }
    if mutated.len() > options.limit() {
        writeln!(out, "... and {} more mutated; --verbose lists them all", mutated.len() - LISTED)?;
    }
    if mutated.is_empty() { Ok(()) } else { writeln!(out) }
}

fn write_summary(
    report: &Report,
    by_rule: &BTreeMap<(Action, &ReportedRule), Vec<Listed>>,
    options: TextOptions,
    out: &mut dyn Write,
) -> std::io::Result<()> {
    if !by_rule.is_empty() {
        let rows = by_rule.iter().map(|((action, rule), entries)| {
            let objects = entries.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).count();
            [rule.to_string(), action.past_tense().into(), entries.len().to_string(), objects.to_string()]
        });
        writeln!(out, "{}\n", plain_table(["RULE", "RESULT", "FINDINGS", "OBJECTS"], rows))?;
    }
    let summary = report.summary();
    let verdicts = [
        (summary.denied, "denied"),
        (summary.warned, "warned"),
        (summary.allowed, "allowed"),
        (summary.excluded, "excluded"),
    ];
    let verdicts: Vec<String> =
        verdicts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    let objects = counted(summary.objects, "object");
    let mut parts = vec![if verdicts.is_empty() { objects } else { format!("{objects}: {}", verdicts.join(", ")) }];
    if summary.mutated > 0 {
        parts.push(format!("{} mutated", summary.mutated));
    }
    if report.skipped > 0 {
        parts.push(format!("{} skipped", counted(report.skipped, "other file")));
    }
    if !report.errors.is_empty() {
        parts.push(counted(report.errors.len(), "error"));
    }
    let style = if summary.denied > 0 || !report.errors.is_empty() { Style::new().red() } else { Style::new().green() };
    writeln!(out, "{}", options.paint(style.bold(), &parts.join("; ")))
}
