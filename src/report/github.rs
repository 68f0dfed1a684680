//! GitHub Actions workflow commands, which annotate a pull request.

use std::io::Write;

use admission::finding::Action;
use model::text::printable;

use super::{Report, write_each};

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    for error in &report.errors {
        let position = error.position.map(|position| (position.line as u32, position.column as u32));
        annotate(out, "error", "unreadable input", error.file.as_deref(), position, &data(&error.message))?;
    }
    write_each(&report.results, out, |_, result, buffer| {
        for finding in &result.findings {
            let command = match finding.action {
                Action::Deny => "error",
                Action::Warn => "warning",
                Action::Exempt | Action::Audit => "notice",
            };
            let file = result.location.map(|location| location.source.name.as_str());
            let title = [finding.rule.name(), " in ", &result.title()].concat();
            let message = [&data(&finding.message), "%0A", &data(&finding.remedy)].concat();
            annotate(buffer, command, &title, file, finding.line.zip(finding.column), &message)?;
        }
        Ok(())
    })
}

/// `message` is escaped already.
fn annotate(
    out: &mut dyn Write,
    command: &str,
    title: &str,
    file: Option<&str>,
    position: Option<(u32, u32)>,
    message: &str,
) -> std::io::Result<()> {
    write!(out, "::{command} ")?;
    if let Some(file) = file {
        write!(out, "file={},", property(file))?;
    }
    if let Some((line, column)) = position {
        write!(out, "line={line},col={column},")?;
    }
    writeln!(out, "title={}::{message}", property(title))
}

fn data(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
