//! A row for each finding, in kubectl's style.

use std::io::Write;

use model::text::printable;

use super::{Report, write_each};

/// Padded here, because a report can have a hundred thousand rows.
pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let mut rows: Vec<[&str; 7]> = vec![["CLUSTER", "NAMESPACE", "KIND", "NAME", "VERDICT", "RULE", "MESSAGE"]];
    for result in &report.results {
        let namespace = if result.namespace.is_empty() { "-" } else { &result.namespace };
        let row = |verdict: &'static str, rule, message| {
            [
                result.cluster.as_deref().unwrap_or_default(),
                namespace,
                &result.kind,
                &result.name,
                verdict,
                rule,
                message,
            ]
        };
        rows.extend(result.findings.iter().map(|it| row(it.action.past_tense(), it.rule.name(), &*it.message)));
        rows.extend(result.mutations.iter().map(|it| row("mutated", it.rule.name, it.message.as_str())));
        if result.findings.is_empty() && result.mutations.is_empty() {
            rows.push(row(result.verdict.name(), "-", "-"));
        }
    }
    rows.extend(
        report.audit.iter().flat_map(|_| &report.errors).map(|it| ["-", "-", "-", "-", "error", "-", &it.message]),
    );
    let widest =
        |column: usize| rows.iter().map(|row| printable(row[column]).chars().count()).max().unwrap_or_default();
    // One absurd name must not pad every row.
    let widths: Vec<usize> = (0..6).map(|column| widest(column).min(63)).collect();
    write_each(&rows, out, |_, row, buffer| {
        for (cell, width) in row.iter().zip(&widths).skip(report.audit.is_none().into()) {
            write!(buffer, "{:width$}   ", printable(cell))?;
        }
        Ok(writeln!(buffer, "{}", printable(row[6]))?)
    })
}
