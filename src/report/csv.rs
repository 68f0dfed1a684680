//! A row for each finding, for spreadsheets.

use std::borrow::Cow;
use std::io::Write;

use model::text::printable;

use super::{ObjectResult, Report, write_each};

const HEADER: &str = "cluster,namespace,kind,name,verdict,rule,action,message,remedy,path,file,line,column";

/// The columns of `HEADER`.
#[derive(Clone, Copy, Default)]
struct Row<'r> {
    cluster: &'r str,
    namespace: &'r str,
    kind: &'r str,
    name: &'r str,
    verdict: &'r str,
    rule: &'r str,
    action: &'r str,
    message: &'r str,
    remedy: &'r str,
    path: &'r str,
    file: &'r str,
    line: &'r str,
    column: &'r str,
}

impl Row<'_> {
    fn write(self, writer: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        let Self { cluster, namespace, kind, name, verdict, rule, action, message, remedy, path, file, line, column } =
            self;
        let cells = [cluster, namespace, kind, name, verdict, rule, action, message, remedy, path, file, line, column];
        writer.write_record(cells.map(as_text).iter().map(|cell| cell.as_bytes()))
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(&mut *out);
    writer.write_record(HEADER.split(','))?;
    for error in &report.errors {
        Row { verdict: "error", message: &error.to_string(), ..Row::default() }.write(&mut writer)?;
    }
    writer.flush()?;
    drop(writer);
    write_each(&report.results, out, |_, result, buffer| write_result(result, buffer))
}

fn write_result(result: &ObjectResult, out: &mut Vec<u8>) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let object = Row {
        cluster: result.cluster.as_deref().unwrap_or_default(),
        namespace: &result.namespace,
        kind: &result.kind,
        name: &result.name,
        verdict: result.verdict.name(),
        file: result.location.map_or("", |location| &location.source.name),
        ..Row::default()
    };
    if result.findings.is_empty() {
        object.write(&mut writer)?;
    }
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    for finding in &result.findings {
        let row = Row {
            rule: finding.rule.name(),
            action: finding.action.name(),
            message: &finding.message,
            remedy: &finding.remedy,
            path: &finding.path,
            line: &number(finding.line),
            column: &number(finding.column),
            ..object
        };
        row.write(&mut writer)?;
    }
    writer.flush()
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
