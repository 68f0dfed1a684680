//! The command line: one file for each command. No other crate prints.

mod audit;
mod completion;
mod config_flags;
mod create;
mod delete;
mod describe;
mod dry_run;
mod explain;
mod hosting_flags;
mod image;
mod impact;
mod list;
mod modules;
mod output;
mod present;
mod preview;
mod prompt;
mod render;
mod serve;
mod show;
mod suggest;
mod target;
mod terminal;
mod update;
mod wait;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The same for every command and every output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    Denied = 1,
    Error = 2,
    Interrupted = 130,
}

/// Deployment safeguards for any Kubernetes cluster: warn about, repair or refuse bad workloads.
#[derive(Parser)]
#[command(
    name = "kubectl-safeguards",
    bin_name = "kubectl safeguards",
    version,
    max_term_width = 100,
    after_help = "Examples:
  kubectl safeguards dry-run manifests/
  kubectl safeguards audit
  kubectl safeguards create --level Warn
  kubectl safeguards update --level Enforce --pss-level Baseline

Exit codes: 0 for success, 1 when something is denied, 2 for an error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    DryRun(Box<dry_run::DryRun>),
    Audit(audit::Audit),
    Create(create::Create),
    Update(update::Update),
    Show(show::Show),
    List(list::List),
    Wait(wait::Wait),
    Delete(delete::Delete),
    Explain(explain::Explain),
    Render(render::Render),
    Image(image::Image),
    Serve(serve::Serve),
    Completion(completion::Completion),
}

// The system allocator is the largest cost in reading manifests, most of all in a static build.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = completion::answer().unwrap_or_else(|| match Cli::parse().command {
        Command::DryRun(command) => command.run(),
        Command::Audit(command) => block_on(command.run()),
        Command::Create(command) => block_on(command.run()),
        Command::Update(command) => block_on(command.run()),
        Command::Show(command) => block_on(command.run()),
        Command::List(command) => block_on(command.run()),
        Command::Wait(command) => block_on(command.run()),
        Command::Delete(command) => block_on(command.run()),
        Command::Explain(command) => command.run(),
        Command::Render(command) => block_on(command.run()),
        Command::Image(command) => block_on(command.run()),
        Command::Serve(command) => command.run(),
        Command::Completion(command) => command.run(),
    });
    let exit = outcome.unwrap_or_else(|error| {
        if error.is::<prompt::Interrupted>() {
            terminal::restore();
            return Exit::Interrupted;
        }
        terminal::error(&format!("{error:#}"));
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

/// Starts tokio, for the commands that need it. Ctrl-C ends the work in an orderly way.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    cluster::install_crypto();
    // A worker of its own keeps the connections going while `work` is busy judging.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => Err(prompt::Interrupted.into()),
            outcome = work => outcome,
        }
    });
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
