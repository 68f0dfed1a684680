//! JSON, with a line for each result, and the same data as YAML.

use std::io::Write;

use model::yaml;
use serde_json::{Map, Value, json};

use super::{Compliance, Report, write_each};

const VERSION: u32 = 1;

/// Everything but the results.
fn head(report: &Report) -> Map<String, Value> {
    let mut head =
        vec![("version", json!(VERSION)), ("summary", json!(report.summary())), ("errors", json!(report.errors))];
    if let Some(audit) = &report.audit {
        head.extend([("compliance", json!(Compliance::of(report))), ("expiringExemptions", json!(audit.expiring))]);
    }
    head.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    for (index, (key, value)) in head(report).iter().enumerate() {
        writeln!(out, "{}\"{key}\":{value},", if index == 0 { "{" } else { "" })?;
    }
    write!(out, "\"results\":[")?;
    write_each(&report.results, out, |index, result, buffer| {
        buffer.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        Ok(serde_json::to_writer(buffer, result)?)
    })?;
    writeln!(out, "\n]}}")
}

pub fn write_yaml(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "{}results:{}", to_yaml(&head(report))?, if report.results.is_empty() { " []" } else { "" })?;
    write_each(&report.results, out, |_, result, buffer| {
        // By way of a value, because a result keeps its patch as JSON text.
        buffer.write_all(to_yaml(&[serde_json::to_value(result)?])?.as_bytes())
    })
}

fn to_yaml(value: &impl serde::Serialize) -> std::io::Result<String> {
    yaml::to_string(value).map_err(std::io::Error::other)
}
