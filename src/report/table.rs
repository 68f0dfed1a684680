//! Tables in kubectl's style.

use std::io::Write;

use comfy_table::{Table, presets};

use super::{Report, write_each};
use crate::model::text::printable;

/// A borderless table for a few rows.
pub fn plain_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_of(header.into(), rows.into_iter().map(Vec::from))
}

pub fn table_of(header: Vec<&str>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if header.iter().any(|title| !title.is_empty()) {
        table.set_header(header.into_iter().map(printable));
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| cell.split('\n').map(printable).collect::<Vec<_>>().join("\n")));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt()
}

/// Padded here, because a report can have a hundred thousand rows.
pub fn write(report: &Report, out: &mut dyn Write) -> anyhow::Result<()> {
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
        rows.extend(result.findings.iter().map(|it| row(it.action.participle(), it.rule.name(), &*it.message)));
        rows.extend(result.notices.iter().map(|it| row("mutated", it.rule.name(), it.message.as_str())));
        if result.findings.is_empty() && result.notices.is_empty() {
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
