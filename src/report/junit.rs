//! JUnit XML: a suite for each file and a case for each object.

use std::io::Write;

use admission::Verdict;
use admission::finding::Action;
use model::text::{counted, printable};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use rayon::prelude::*;

use super::{ObjectResult, Report};

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let mut junit = quick_junit::Report::new("kubectl safeguards");
    let suites = report.results.par_chunk_by(|a, b| suite_name(a) == suite_name(b)).map(|results| {
        let mut suite = TestSuite::new(printable(suite_name(&results[0])).as_ref());
        suite.add_test_cases(results.iter().map(test_case));
        suite
    });
    junit.add_test_suites(suites.collect::<Vec<TestSuite>>());
    if !report.errors.is_empty() {
        let mut suite = TestSuite::new("unreadable input");
        for error in &report.errors {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(printable(&error.to_string()).as_ref());
            suite.add_test_case(TestCase::new(printable(error.file.as_deref().unwrap_or("input")).as_ref(), status));
        }
        junit.add_test_suite(suite);
    }
    out.write_all(junit.to_string().map_err(std::io::Error::other)?.as_bytes())
}

fn suite_name<'r>(result: &'r ObjectResult) -> &'r str {
    result.location.map_or(&result.namespace, |location| &location.source.name)
}

fn test_case(result: &ObjectResult) -> TestCase {
    let lines = |is_denial: bool| -> String {
        let findings = result.findings.iter().filter(|finding| (finding.action == Action::Deny) == is_denial);
        let line = |it| format!("{}\n", printable(&super::text::one_line(result, it)));
        findings.map(line).collect()
    };
    let status = match result.verdict {
        Verdict::Denied => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            let count = result.findings.iter().filter(|finding| finding.action == Action::Deny).count();
            status.set_type("denied").set_message(counted(count, "finding")).set_description(lines(true));
            status
        }
        Verdict::Excluded => TestCaseStatus::skipped(),
        Verdict::Warned | Verdict::Allowed => TestCaseStatus::success(),
    };
    let mut case = TestCase::new(printable(&result.title()).as_ref(), status);
    case.set_classname(printable(suite_name(result)).as_ref());
    if let Some(others) = Some(lines(false)).filter(|others| !others.is_empty()) {
        case.set_system_out(others);
    }
    case
}
