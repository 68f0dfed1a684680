//! Prints the report of `dry-run` or `audit`, and gives its exit code.

use std::io::{self, IsTerminal, Write};

use model::text::printable;
use report::{Format, Report, TextOptions};
use source::Diagnostic;

use super::{Exit, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Presentation {
    /// The format
    #[arg(short, long, value_enum, ignore_case = true, default_value = "text")]
    pub output: Format,
    /// Exit with 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// Print only the result and errors
    #[arg(short, long)]
    pub quiet: bool,
    /// List every finding, and fold nothing
    #[arg(short, long, conflicts_with = "quiet")]
    pub verbose: bool,
}

impl Presentation {
    pub fn present(&self, report: &Report, lists_findings: bool) -> anyhow::Result<Exit> {
        if !self.quiet {
            for note in &report.notes {
                terminal::note(&printable(&note.to_string()));
            }
        }
        let options = TextOptions {
            colour: terminal::has_colour(io::stdout()),
            is_terminal: io::stdout().is_terminal(),
            width: terminal::width(),
            verbose: self.verbose,
            quiet: self.quiet,
            lists_findings,
        };
        let mut out = terminal::stdout();
        report.write(self.output, options, &mut out)?;
        out.flush()?;
        if self.output == Format::Manifests {
            let options = TextOptions { colour: terminal::has_colour(io::stderr()), quiet: true, ..options };
            _ = report.write(Format::Text, options, &mut io::stderr());
        }
        let summary = report.summary();
        let exit = print_errors(&report.errors);
        let is_refused = summary.denied > 0 || (self.strict && summary.warned > 0);
        Ok(if is_refused && exit == Exit::Success { Exit::Denied } else { exit })
    }
}

pub fn print_errors(errors: &[Diagnostic]) -> Exit {
    for error in errors.iter() {
        terminal::error(&printable(&error.to_string()));
    }
    if errors.is_empty() { Exit::Success } else { Exit::Error }
}
