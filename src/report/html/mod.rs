//! One self-contained page. The overview is plain HTML; a script makes the list from the data in the page.

mod data;

use std::borrow::Borrow;
use std::io::Write;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use model::text::{counted, printable};
use sha2::{Digest, Sha256};

use super::audit::{ExpiringExemption, NOTICE_DAYS};
use super::compliance::Compliance;
use super::{NO_NAMESPACE, Report, Summary};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Rows in a chart. The list's filters have them all.
const CHARTED: usize = 12;

#[derive(Template)]
#[template(path = "page.html", config = "html/askama.toml")]
struct Page<'p> {
    title: &'static str,
    /// `None` for files, so that the same files give the same page.
    time: Option<String>,
    summary: Summary,
    compliance: Compliance<'p>,
    errors: Vec<String>,
    expiring: &'p [ExpiringExemption],
    data: String,
}

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let page = Page {
        title: if report.audit.is_some() { "Compliance audit" } else { "Dry run" },
        time: report.audit.as_ref().map(|_| jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M UTC").to_string()),
        summary: report.summary(),
        compliance: Compliance::of(report),
        errors: report.errors.iter().map(|error| printable(&error.to_string()).into()).collect(),
        expiring: report.audit.as_ref().map_or(&[], |audit| &audit.expiring),
        data: data::embedded(report)?,
    };
    page.write_into(out)
}

impl Page<'_> {
    /// The browser then refuses any request, and any script but this one.
    fn security_policy(&self) -> String {
        let [style, script] =
            [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n"))));
        format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; base-uri 'none'"
        )
    }

    fn verdicts(&self) -> [(&'static str, &'static str, usize); 4] {
        let Summary { allowed, warned, denied, excluded, .. } = self.summary;
        [
            ("allowed", "Compliant", allowed),
            ("warned", "Warned", warned),
            ("denied", "Denied", denied),
            ("excluded", "Excluded", excluded),
        ]
    }

    fn has_several_clusters(&self) -> bool {
        self.compliance.clusters.len() > 1
    }

    fn largest_rule(&self) -> usize {
        self.compliance.rules.first().map_or(0, |rule| rule.failing)
    }

    fn largest_namespace(&self) -> usize {
        self.compliance.namespaces.iter().take(CHARTED).map(|it| it.share.judged).max().unwrap_or_default()
    }
}

/// A bar's width. The template passes fields by reference and sums by value.
fn width(part: impl Borrow<usize>, whole: impl Borrow<usize>) -> String {
    let part = *part.borrow() as f64;
    let whole = *whole.borrow() as f64;
    format!("{:.1}%", if part == 0.0 { 0.0 } else { (100.0 * part / whole).max(0.8) })
}

fn number(count: impl Borrow<usize>) -> String {
    indicatif::HumanCount(*count.borrow() as u64).to_string()
}
