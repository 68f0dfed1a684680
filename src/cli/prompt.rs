//! Questions. Callers ask only on a terminal; without one, nothing ever waits for input.

use admission::config::Level;
use dialoguer::{Confirm, Input, MultiSelect, Select};

/// Ctrl-C, or Esc at a prompt.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

fn answered<T>(answer: dialoguer::Result<Option<T>>) -> anyhow::Result<T> {
    match answer.map_err(std::io::Error::from) {
        Err(error) if error.kind() != std::io::ErrorKind::Interrupted => Err(error.into()),
        answer => answer.ok().flatten().ok_or_else(|| Interrupted.into()),
    }
}

pub fn level() -> anyhow::Result<Level> {
    let choices = [
        "Warn     warn about violations, and change nothing",
        "Enforce  repair what can be repaired, and deny the rest",
    ];
    let chosen = answered(Select::new().with_prompt("Level").items(choices).default(0).interact_opt())?;
    Ok(if chosen == 0 { Level::Warn } else { Level::Enforce })
}

pub fn confirm(question: &str) -> anyhow::Result<bool> {
    answered(Confirm::new().with_prompt(question).default(false).interact_opt())
}

/// The indexes of the chosen items.
pub fn choose_many(question: &str, items: &[String]) -> anyhow::Result<Vec<usize>> {
    answered(MultiSelect::new().with_prompt(question).items(items).report(false).interact_opt())
}

pub fn line(question: &str) -> anyhow::Result<String> {
    answered(Input::new().with_prompt(question).interact_text().map(Some))
}

/// The command as it was typed, with more words after it, quoted for a shell.
pub fn command_as_typed(more: &[&str]) -> String {
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    format!("kubectl safeguards {}", shell_words::join(typed.chain(more.iter().map(ToString::to_string))))
}
