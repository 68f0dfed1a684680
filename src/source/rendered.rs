//! Manifests that Helm or Kustomize renders.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Diagnostic, Inputs, Provenance, Source, split};

pub struct HelmChart<'c> {
    pub chart: &'c Path,
    pub values: &'c [PathBuf],
    pub settings: &'c [String],
    pub namespace: &'c str,
}

impl Inputs {
    pub fn render_kustomization(&mut self, folder: &Path) {
        if let Some(text) = self.run(Command::new("kubectl").args(["kustomize", "--"]).arg(folder), folder) {
            self.sources.push(Source::new(folder.display().to_string(), text, Provenance::Rendered));
        }
    }

    /// Each document is named after the template that it came from.
    pub fn render_chart(&mut self, helm: &HelmChart) {
        let mut command = Command::new("helm");
        command.args(["template", "--namespace", helm.namespace]);
        for file in helm.values {
            command.arg("--values").arg(file);
        }
        for setting in helm.settings {
            command.args(["--set", setting]);
        }
        let Some(text) = self.run(command.args(["--", "release"]).arg(helm.chart), helm.chart) else { return };
        let mut name = helm.chart.display().to_string();
        for range in split::documents(&text, 0).into_iter().flatten() {
            let document = &text[range];
            // Helm writes `# Source: CHART-NAME/templates/FILE`, and the folder may have another name.
            let comment = document.lines().next().and_then(|line| line.strip_prefix("# Source: "));
            if let Some((_, template)) = comment.and_then(|comment| comment.split_once('/')) {
                name = helm.chart.join(template).display().to_string();
            }
            self.sources.push(Source::new(name.clone(), document.to_owned(), Provenance::Rendered));
        }
    }

    /// What it prints. A failure becomes an error about `input`.
    fn run(&mut self, command: &mut Command, input: &Path) -> Option<String> {
        let program = command.get_program().display().to_string();
        let problem = match command.stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => return Some(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(output) => {
                let said: Vec<String> =
                    String::from_utf8_lossy(&output.stderr).split_whitespace().map(String::from).collect();
                format!("{program} could not render it: {}", said.join(" "))
            }
            Err(error) => format!("cannot run {program} to render it: {error}. Install {program}, or add it to PATH"),
        };
        self.errors.push(Diagnostic::about(input.display(), problem));
        None
    }
}
