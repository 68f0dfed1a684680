//! JSON, with a line for each result, and the same data as YAML.

use std::io::Write;

use serde_json::json;

use super::{Report, write_each};
use crate::source::yaml;

const VERSION: u32 = 1;

pub fn write(report: &Report, out: &mut dyn Write) -> anyhow::Result<()> {
    let (summary, errors) = (json!(report.summary()), json!(report.errors));
    write!(out, "{{\"version\":{VERSION},\n\"summary\":{summary},\n\"errors\":{errors},\n\"results\":[")?;
    write_each(&report.results, out, |index, result, buffer| {
        buffer.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        Ok(serde_json::to_writer(buffer, result)?)
    })?;
    Ok(writeln!(out, "\n]}}")?)
}

pub fn write_yaml(report: &Report, out: &mut dyn Write) -> anyhow::Result<()> {
    let head = json!({"version": VERSION, "summary": report.summary(), "errors": report.errors});
    writeln!(out, "{}results:{}", yaml::to_string(&head)?, if report.results.is_empty() { " []" } else { "" })?;
    write_each(&report.results, out, |_, result, buffer| {
        // By way of a value, because a result keeps its patch as JSON text.
        Ok(buffer.write_all(yaml::to_string(&[serde_json::to_value(result)?])?.as_bytes())?)
    })
}
