//! Keeps the manual true. `UPDATE_DOCS=1` rewrites what is generated.

use std::path::PathBuf;

use crate::support::{repository, sh};

fn pages() -> Vec<PathBuf> {
    let in_docs = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    in_docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository().join("README.md")])
        .collect()
}

fn assert_current(path: PathBuf, expected: String) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is stale: run the tests with UPDATE_DOCS=1",
        path.display()
    );
}

#[test]
fn the_rule_reference_is_current() {
    assert_current(repository().join("docs/rules.md"), sh("kubectl-safeguards explain --markdown").ok().out);
}

#[test]
fn the_command_reference_is_current() {
    let help = |command: &str| sh(&format!("kubectl-safeguards {command} --help | sed 's/ *$//'")).ok().out;
    let overview = help("");
    let commands = overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names = commands.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let short_help = |name: &str| sh(&format!("kubectl-safeguards {name} -h | sed 's/ *$//'")).ok().out;
    let sections: String = names
        .filter(|name| *name != "help")
        .map(|name| format!("\n## {name}\n\n```text\n{}```\n", short_help(name)))
        .collect();
    let page = format!("# Commands\n\nThis page is the commands' own help.\n\n```text\n{overview}```\n{sections}");
    assert_current(repository().join("docs/commands.md"), page);
}

#[test]
fn the_output_that_the_pages_show_is_real() {
    let mut shown = 0;
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let refresh = |block: &str| {
            let command = block.strip_prefix("console\n$ ").and_then(|rest| rest.lines().next());
            let Some(command) =
                command.filter(|line| ["dry-run docs/", "cat docs/", "explain"].iter().any(|part| line.contains(part)))
            else {
                return block.to_owned();
            };
            shown += 1;
            format!(
                "console\n$ {command}\n{}",
                sh(&format!("{} 2>&1", command.replace("kubectl safeguards", "kubectl-safeguards"))).out
            )
        };
        assert_current(page, text.split("```").map(refresh).collect::<Vec<_>>().join("```"));
    }
    assert!(shown >= 3);
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for target in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|it| !it.starts_with("http"))
        {
            assert!(page.parent().unwrap().join(target).exists(), "{target} in {}", page.display());
        }
    }
}
