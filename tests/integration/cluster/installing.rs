//! Each way to install the plugin, from an empty home folder to a protected cluster.

use crate::need;
use crate::support::cluster::{Cluster, traces};
use crate::support::objects::{Spoil, pod};
use crate::support::release::Release;
use crate::support::{program, repository, sh};

/// The dependencies of the tests' own build are reused, which is why these are debug builds.
const CARGO_INSTALL: &str = "cargo install --quiet --offline --locked --debug --root .local --target-dir $TARGET";

fn protects_a_cluster(install: impl FnOnce(&Release) -> String) {
    let cluster = need!(Cluster::empty());
    let release = need!(Release::serve());
    let (example, target) = (
        repository().join("docs/examples/web.yaml"),
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap(),
    );
    release.at_home("kubectl safeguards --version").exits(1);
    release.at_home(&format!("TARGET={}; {}", target.display(), install(&release))).ok();
    release.at_home(&format!("kubectl safeguards dry-run {}", example.display())).exits(1).says("denied[latest-tag]");
    release.at_home("kubectl safeguards create --level Enforce").ok();
    let shop = cluster.namespace("shop");
    shop.try_create(&pod("a").image("nginx")).denied("latest-tag");
    release.at_home("kubectl-safeguards __complete update --excluded-ns sh").ok().says(&format!("{shop}\n"));
}

#[test]
fn with_the_install_script() {
    protects_a_cluster(|release| format!("curl -fsS {}/releases/latest/download/install.sh | sh", release.url));
}

#[test]
fn with_krew() {
    need!(program("kubectl-krew"));
    protects_a_cluster(|_| {
        "KREW_NO_UPGRADE_CHECK=1 kubectl krew install --manifest ../dist/safeguards.yaml --archive ../dist/*.tar.gz"
            .into()
    });
}

#[test]
fn with_cargo_from_git() {
    let clone = format!(
        "git init -q ../clone && (cd {} && git ls-files -z | xargs -0 cp --parents -t $OLDPWD/../clone)",
        repository().display()
    );
    let commit =
        "git -C ../clone add . && git -C ../clone -c user.name=test -c user.email=test@localhost commit -qm test";
    // Offline, cargo will not clone even a folder. Asking for a crate that is not there clones it and stops.
    let fetch = "cargo install --git file://$PWD/../clone no-such-crate 2>/dev/null || true";
    protects_a_cluster(|_| format!("{clone}; {commit}; {fetch}; {CARGO_INSTALL} --git file://$PWD/../clone"));
}

#[test]
fn with_cargo_from_the_packaged_crate() {
    let package = format!(
        "cargo package --quiet --offline --locked --allow-dirty --no-verify --target-dir . --manifest-path {}/Cargo.toml",
        repository().display()
    );
    protects_a_cluster(|_| format!("{package}; tar -xzf package/*.crate; {CARGO_INSTALL} --path kubectl-safeguards-*"));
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
fn the_readme_and_the_getting_started_page_work_as_written() {
    let _cluster = need!(Cluster::empty());
    let release = need!(Release::serve());
    // The packaging script's settings, so that the build from source finds its work done.
    let host = sh("rustc -vV | sed -n 's/^host: //p'").ok().out;
    let flags = sh("sed -n 's/^STATIC_FLAGS=//p' .ci/package").ok().out;
    let as_packaged = format!("CARGO_NET_OFFLINE=true CARGO_BUILD_TARGET={} RUSTFLAGS={}", host.trim(), flags.trim());
    let all = [commands("README.md"), commands("docs/getting-started.md")].concat();
    assert!(all.len() > 10);
    // `tests/run` is what runs this test.
    for (command, code) in all.iter().filter(|(command, _)| !command.starts_with("tests/run")) {
        let settings =
            if command.starts_with("./install.sh") { as_packaged.as_str() } else { "CARGO_NET_OFFLINE=true" };
        release.at_home(&format!("cd {}; export {settings}; {command}", repository().display())).exits(*code);
    }
    assert_eq!(traces(), "");
}
