//! Each way to install the plugin, from an empty home folder to a protected cluster.
//! The ways that compile it are in `tests/install-from-source`.

use crate::support::cluster::{Cluster, traces};
use crate::support::objects::{Spoil, pod};
use crate::support::release::Release;
use crate::support::run::binary;
use crate::support::{program, repository};

fn protects_a_cluster(release: Release, install: impl FnOnce(&Release) -> String) {
    let cluster = Cluster::empty();
    let example = repository().join("docs/examples/web.yaml");
    release.at_home("kubectl safeguards --version").exits(1);
    release.at_home(&install(&release)).ok();
    release.at_home(&format!("kubectl safeguards dry-run {}", example.display())).exits(1).says("denied[latest-tag]");
    release.at_home("kubectl safeguards create --level Enforce").ok();
    let shop = cluster.namespace("shop");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    release.at_home("kubectl-safeguards __complete update --excluded-ns sh").ok().says(&format!("{shop}\n"));
}

#[test]
#[ignore = "needs the test cluster"]
fn with_the_install_script() {
    protects_a_cluster(Release::serve(), |release| {
        format!("curl -fsS {}/releases/latest/download/install.sh | sh", release.url)
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn with_krew() {
    program("kubectl-krew");
    protects_a_cluster(Release::serve_small(), |_| {
        "KREW_NO_UPGRADE_CHECK=1 kubectl krew install --manifest ../dist/safeguards.yaml --archive ../dist/*.tar.gz"
            .into()
    });
}

/// A build from source is linked dynamically, unlike a release, so its image must also hold its libraries.
#[test]
#[ignore = "needs the test cluster"]
fn with_a_binary_that_cargo_built() {
    let built = env!("CARGO_BIN_EXE_kubectl-safeguards");
    let installed = ".local/bin/kubectl-safeguards";
    protects_a_cluster(Release::serve_small(), |_| {
        format!("install -D --strip {built} {installed}; ldd {installed} | grep libc.so")
    });
}

/// The commands of a page's `sh` and `console` blocks, each with the exit code that its comment or its output implies.
fn commands(page: &str) -> Vec<(String, i32)> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let mut commands = Vec::new();
    for block in text.split("```") {
        if let Some(lines) = block.strip_prefix("sh\n") {
            commands.extend(lines.lines().map(|line| (line.to_owned(), i32::from(line.ends_with("denied")))));
        } else if let Some((command, output)) = block.strip_prefix("console\n$ ").and_then(|rest| rest.split_once('\n'))
        {
            commands.push((command.to_owned(), i32::from(output.contains("denied"))));
        }
    }
    commands
}

#[test]
#[ignore = "needs the test cluster"]
fn the_readme_and_the_getting_started_page_work_as_written() {
    let _cluster = Cluster::empty();
    let release = Release::serve_small();
    let all = [commands("README.md"), commands("docs/getting-started.md")].concat();
    assert!(all.len() > 10);
    // `tests/run` is what runs this test.
    for (command, code) in all.iter().filter(|(command, _)| !command.starts_with("tests/run")) {
        // Two commands would compile. They get the binary under test instead; `tests/install-from-source` compiles.
        let command = command
            .replace("cargo run --quiet --", &binary().display().to_string())
            .replace("./install.sh", &format!("./install.sh --base-url {}/dist", release.url));
        release.at_home(&format!("cd {}; {command}", repository().display())).exits(*code);
    }
    assert_eq!(traces(), "");
}
