//! `completion`, and the answers that shells and kubectl ask for.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use clap::{Arg, CommandFactory, ValueHint};
use clap_complete::engine::{ArgValueCandidates, ArgValueCompleter, CompletionCandidate};
use clap_complete::env::{CompleteEnv, Shells};
use cluster::ConnectionOptions;
use scan::namespace_names;

use super::{Cli, Exit, block_on, terminal};

const PROGRAM: &str = "kubectl-safeguards";
/// Set by the shell scripts when they call back.
const VARIABLE: &str = "KUBECTL_SAFEGUARDS_COMPLETE";
const KUBECTL_SHIM: &str = "#!/bin/sh\nexec kubectl-safeguards __complete \"$@\"\n";
/// kubectl's directives: offer no file names, and put no space after the word.
const NO_FILES: u8 = 4;
const NO_SPACE: u8 = 2;

/// Print a completion script
///
/// A shell's script completes `kubectl-safeguards`. For `kubectl safeguards`, save kubectl's as an executable named
/// kubectl_complete-safeguards on your PATH; install.sh does that.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(kubectl safeguards completion bash)
  kubectl safeguards completion kubectl > ~/.local/bin/kubectl_complete-safeguards")]
pub struct Completion {
    /// Who will use it
    #[arg(value_parser = ["bash", "zsh", "fish", "powershell", "kubectl"], ignore_case = true)]
    shell: String,
}

impl Completion {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        match Shells::builtins().completer(&self.shell.to_ascii_lowercase()) {
            Some(shell) => shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut terminal::stdout())?,
            None => terminal::print(KUBECTL_SHIM)?,
        }
        Ok(Exit::Success)
    }
}

/// Answers a shell or kubectl, if that is who is calling.
pub(super) fn answer() -> Option<anyhow::Result<Exit>> {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    (words.first()? == "__complete").then(|| answer_kubectl(words))
}

/// `__complete` stands where the program's name would, and the last word is the one being typed.
fn answer_kubectl(mut words: Vec<OsString>) -> anyhow::Result<Exit> {
    words.resize(words.len().max(2), OsString::new());
    let typed = words[words.len() - 1].to_string_lossy().into_owned();
    let last = words.len() - 1;
    let folder = std::env::current_dir().ok();
    let candidates =
        clap_complete::engine::complete(&mut command(), words, last, folder.as_deref()).unwrap_or_default();
    // kubectl's scripts keep a typed `--flag=` themselves.
    let flag = typed
        .split_inclusive('=')
        .next()
        .filter(|flag| flag.starts_with("--") && flag.ends_with('='))
        .unwrap_or_default();
    let mut lines = String::new();
    let mut directive = NO_FILES;
    for candidate in candidates {
        let value = candidate.get_value().to_string_lossy();
        let help =
            candidate.get_help().map(|help| format!("\t{}", help.to_string().lines().next().unwrap_or_default()));
        lines.extend([value.strip_prefix(flag).unwrap_or(&value), &help.unwrap_or_default(), "\n"]);
        directive |= if value.ends_with(['=', '/']) { NO_SPACE } else { 0 };
    }
    terminal::print(&format!("{lines}:{directive}"))?;
    Ok(Exit::Success)
}

fn command() -> clap::Command {
    Cli::command().bin_name(PROGRAM).mut_subcommands(|command| command.mut_args(with_candidates))
}

fn with_candidates(argument: Arg) -> Arg {
    match argument.get_id().as_str() {
        "rule" if argument.is_positional() => argument.add(ArgValueCandidates::new(|| rules("").collect())),
        "rule" => argument.add(ArgValueCompleter::new(rule_levels)),
        "context" => argument.add(ArgValueCandidates::new(contexts)),
        id if id == "namespace" || id.ends_with("_ns") => argument.add(ArgValueCandidates::new(namespaces)),
        "paths" | "filename" => argument.value_hint(ValueHint::AnyPath),
        _ => argument,
    }
}

fn rules(suffix: &str) -> impl Iterator<Item = CompletionCandidate> {
    safeguards::all_rules()
        .iter()
        .map(move |rule| CompletionCandidate::new(format!("{rule}{suffix}")).help(Some(rule.summary.into())))
}

fn rule_levels(typed: &OsStr) -> Vec<CompletionCandidate> {
    let typed = typed.to_string_lossy();
    let all: Vec<CompletionCandidate> = match typed.split_once('=') {
        Some((rule, _)) => {
            ["Warn", "Enforce", "Disabled", "Default"].map(|level| format!("{rule}={level}").into()).into()
        }
        None => rules("=").collect(),
    };
    all.into_iter().filter(|candidate| candidate.get_value().to_string_lossy().starts_with(&*typed)).collect()
}

/// The cluster that the unfinished command line has chosen so far.
fn connection() -> ConnectionOptions {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).filter(|word| !word.is_empty()).collect();
    let value = |flag: &str| words.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].to_owned());
    ConnectionOptions {
        kubeconfig: value("--kubeconfig").map(Into::into),
        context: value("--context"),
        request_timeout: Some(Duration::from_secs(2)),
        ..ConnectionOptions::default()
    }
}

fn contexts() -> Vec<CompletionCandidate> {
    connection().context_names().into_iter().flatten().map(Into::into).collect()
}

fn namespaces() -> Vec<CompletionCandidate> {
    let names = block_on(async { Ok(namespace_names(&connection().connect().await?).await?) });
    names.unwrap_or_default().into_iter().map(Into::into).collect()
}
