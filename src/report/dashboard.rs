//! An audit in the terminal: how compliant, what is worst, and what to fix first.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use admission::finding::Action;
use console::Style;
use model::text::{counted, printable, wrap};

use super::audit::NOTICE_DAYS;
use super::compliance::{ClusterCounts, Compliance, NamespaceCounts, RuleCounts};
use super::grid::table_of;
use super::{Audit, NO_NAMESPACE, ObjectResult, Report, TextOptions};

/// Rows in a table that can be long.
const LISTED: usize = 15;
/// With more, a column for each would not fit a terminal.
const CLUSTERS_SIDE_BY_SIDE: usize = 6;

struct Dashboard<'d> {
    report: &'d Report<'d>,
    compliance: Compliance<'d>,
    options: TextOptions,
    has_several_clusters: bool,
}

pub fn write(report: &Report, audit: &Audit, options: TextOptions, out: &mut dyn Write) -> Result<()> {
    let dashboard = Dashboard {
        report,
        compliance: Compliance::of(report),
        options,
        has_several_clusters: audit.clusters.len() > 1,
    };
    let sections = [
        dashboard.clusters(),
        dashboard.rules(),
        dashboard.namespaces(),
        dashboard.exempted(),
        dashboard.expiring(audit),
        dashboard.priorities(),
    ];
    if !options.quiet {
        for section in sections.iter().flatten() {
            writeln!(out, "{section}\n")?;
        }
    }
    writeln!(out, "{}", dashboard.headline())?;
    // On a terminal they follow anyway, from stderr.
    if !options.is_terminal {
        for error in &report.errors {
            writeln!(out, "  not audited: {}", printable(&error.to_string()))?;
        }
    }
    Ok(())
}

impl Dashboard<'_> {
    fn headline(&self) -> String {
        let share = self.compliance.overall;
        let excluded = self.report.summary().excluded;
        let mut line = match share.judged {
            0 => "Nothing was judged".to_owned(),
            judged => format!("{share} compliant: {} of {}", share.compliant, counted(judged, "object")),
        };
        if excluded > 0 {
            line += &format!("; {excluded} excluded");
        }
        if let [only] = &self.compliance.clusters[..] {
            line += &format!(" ({}: {})", printable(only.cluster), only.configuration);
        }
        if !self.compliance.complete {
            line = format!("INCOMPLETE. {line}");
        }
        let is_clean = self.compliance.complete && share.failing() == 0;
        self.options.paint(if is_clean { Style::new().green() } else { Style::new().red() }.bold(), &line)
    }

    /// `None` without rows. A column whose title is empty is left out.
    fn table(&self, header: Vec<&str>, rows: Vec<Vec<String>>, is_folded: bool) -> Option<String> {
        if rows.is_empty() {
            return None;
        }
        let limit = if is_folded && !self.options.verbose { LISTED } else { usize::MAX };
        let left_out = rows.len().saturating_sub(limit);
        let shown_cells = |row: Vec<String>| {
            row.into_iter().zip(&header).filter(|(_, title)| !title.is_empty()).map(|(cell, _)| cell).collect()
        };
        let titles = header.iter().copied().filter(|title| !title.is_empty()).collect();
        let mut table = table_of(titles, rows.into_iter().take(limit).map(shown_cells));
        if left_out > 0 {
            table += &format!("\n... and {left_out} more; --verbose lists them all");
        }
        Some(table)
    }

    fn cluster_column(&self) -> &'static str {
        if self.has_several_clusters { "CLUSTER" } else { "" }
    }

    fn clusters(&self) -> Option<String> {
        if !self.has_several_clusters {
            return None;
        }
        let row = |it: &ClusterCounts| {
            let state = if it.complete || it.share.judged == 0 { "" } else { "; incomplete" };
            let is_unknown = !it.complete && it.share.judged == 0;
            let [failing, judged] = [it.share.failing(), it.share.judged]
                .map(|count| if is_unknown { "-".into() } else { count.to_string() });
            vec![it.cluster.into(), it.share.to_string(), failing, judged, format!("{}{state}", it.configuration)]
        };
        let rows = self.compliance.clusters.iter().map(row).collect();
        self.table(vec!["CLUSTER", "COMPLIANT", "FAILING", "OBJECTS", "JUDGED BY"], rows, false)
    }

    fn rules(&self) -> Option<String> {
        let rules = &self.compliance.rules;
        let clusters = &self.compliance.clusters;
        let if_any = |title: &'static str, count: fn(&RuleCounts) -> usize| {
            if rules.iter().any(|it| count(it) > 0) { title } else { "" }
        };
        let mut header = vec![
            "RULE",
            "SEVERITY",
            "FAILING",
            "FINDINGS",
            if_any("EXEMPTED", |it| it.exempted),
            if_any("MONITORED", |it| it.monitored),
        ];
        let is_side_by_side = (2..=CLUSTERS_SIDE_BY_SIDE).contains(&clusters.len());
        if is_side_by_side {
            header.extend(clusters.iter().map(|it| it.cluster));
        }
        let row = |it: &RuleCounts| {
            let counts = [it.failing, it.findings, it.exempted, it.monitored].map(|count| count.to_string());
            let in_cluster = |(count, cluster): (&usize, &ClusterCounts)| {
                if cluster.share.judged == 0 { "-".into() } else { count.to_string() }
            };
            let names = [it.rule.to_string(), it.severity.name().into()];
            names.into_iter().chain(counts).chain(it.by_cluster.iter().zip(clusters).map(in_cluster)).collect()
        };
        self.table(header, rules.iter().map(row).collect(), false)
    }

    fn namespaces(&self) -> Option<String> {
        let row = |it: &NamespaceCounts| {
            let [failing, judged] = [it.share.failing(), it.share.judged].map(|count| count.to_string());
            let name = if it.namespace.is_empty() { NO_NAMESPACE } else { it.namespace };
            vec![it.cluster.unwrap_or_default().into(), name.into(), it.share.to_string(), failing, judged]
        };
        let header = vec![self.cluster_column(), "NAMESPACE", "COMPLIANT", "FAILING", "OBJECTS"];
        self.table(header, self.compliance.namespaces.iter().map(row).collect(), true)
    }

    fn exempted(&self) -> Option<String> {
        let row = |result: &ObjectResult| {
            let mut rules: BTreeMap<&str, usize> = BTreeMap::new();
            let exempted = result.findings.iter().filter(|finding| finding.action == Action::Exempt);
            for finding in exempted {
                *rules.entry(finding.rule.name()).or_default() += 1;
            }
            let count: usize = rules.values().sum();
            let names: Vec<&str> = rules.into_keys().collect();
            (count > 0).then(|| {
                vec![
                    result.cluster.as_deref().unwrap_or_default().into(),
                    result.name_in_full(),
                    names.join(", "),
                    count.to_string(),
                ]
            })
        };
        self.table(
            vec![self.cluster_column(), "EXEMPTED", "FROM", "FINDINGS"],
            self.report.results.iter().filter_map(row).collect(),
            true,
        )
    }

    fn expiring(&self, audit: &Audit) -> Option<String> {
        let rows = audit.expiring.iter().map(|it| {
            let date = format!("{}{}", it.date(), if it.expired { " (expired)" } else { "" });
            vec![it.cluster.to_string(), date, it.rules(), it.namespace().into(), it.exemption.reason.clone()]
        });
        let title = format!("EXPIRES WITHIN {NOTICE_DAYS} DAYS");
        self.table(vec![self.cluster_column(), &title, "EXEMPTION", "NAMESPACE", "REASON"], rows.collect(), true)
    }

    fn priorities(&self) -> Option<String> {
        let priorities = self.compliance.priorities();
        let mut text = self.options.paint(Style::new().bold(), "Fix first");
        for (index, it) in priorities.iter().enumerate() {
            let gain = if it.sole_cause > 0 {
                format!(", of which {} would then comply", it.sole_cause)
            } else {
                String::new()
            };
            let remedy = wrap(&format!("{}. {}", it.rule.summary(), it.rule.remedy()), self.options.width - 5)
                .replace('\n', "\n     ");
            text += &format!("\n  {}. {}: {}{gain}\n     {remedy}", index + 1, it.rule, counted(it.failing, "object"));
        }
        let hint = format!("\n  `--rule {}` lists the objects; `-o html` has them all.", priorities.first()?.rule);
        Some(if self.options.lists_findings { text } else { text + &hint })
    }
}
