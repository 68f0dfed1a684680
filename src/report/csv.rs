//! A row for each finding, for spreadsheets.

use std::borrow::Cow;
use std::io::Write;

use model::text::printable;

use super::{Report, write_each};

const HEADER: [&str; 13] = [
    "cluster",
    "namespace",
    "kind",
    "name",
    "verdict",
    "rule",
    "action",
    "message",
    "remedy",
    "path",
    "file",
    "line",
    "column",
];

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let errors = report.errors.iter().map(ToString::to_string).collect::<Vec<String>>();
    let errors = errors.iter().map(|error| ["", "", "", "", "error", "", "", error, "", "", "", "", ""]);
    write_rows([HEADER].into_iter().chain(errors), out)?;
    write_each(&report.results, out, |_, result, buffer| {
        let (cluster, file) =
            (result.cluster.as_deref().unwrap_or_default(), result.location.map_or("", |it| &it.source.name));
        let positions: Vec<[String; 2]> = result
            .findings
            .iter()
            .map(|it| [it.line, it.column].map(|it| it.map(|it| it.to_string()).unwrap_or_default()))
            .collect();
        let findings = result.findings.iter().zip(&positions).map(|(it, [line, column])| {
            [it.rule.name(), it.action.name(), &it.message, &it.remedy, &it.path, line, column]
        });
        let rows = findings.chain(result.findings.is_empty().then_some([""; 7])).map(
            |[rule, action, message, remedy, path, line, column]| {
                [
                    cluster,
                    &result.namespace,
                    &result.kind,
                    &result.name,
                    result.verdict.name(),
                    rule,
                    action,
                    message,
                    remedy,
                    path,
                    file,
                    line,
                    column,
                ]
            },
        );
        write_rows(rows, buffer)
    })
}

fn write_rows<'r>(rows: impl Iterator<Item = [&'r str; 13]>, out: &mut dyn Write) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for row in rows {
        writer.write_record(row.map(as_text).iter().map(|cell| cell.as_bytes()))?;
    }
    Ok(writer.flush()?)
}

/// A spreadsheet runs a cell that starts like a formula. Where `;` separates columns, any part after one is a cell.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let cell = printable(cell);
    if !cell.split(';').any(is_formula) {
        return cell;
    }
    cell.split_inclusive(';').flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}
