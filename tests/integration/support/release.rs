//! A release of the binary under test, packaged by the real script and served on localhost.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use super::run::{binary, command};
use super::{Folder, Run, program, sh};

pub struct Release {
    /// `dist/` holds the release, and `home/` is empty.
    pub folder: Folder,
    /// The repository's URL.
    pub url: String,
    server: Child,
}

impl Release {
    pub fn serve() -> Self {
        Self::of(&binary())
    }

    /// Its program only starts the binary under test. Compressing that would take most of a test's time.
    pub fn serve_small() -> Self {
        let folder = Folder::new();
        Self::of(folder.write("program", format!("#!/bin/sh\nexec {} \"$@\"\n", binary().display())).as_ref())
    }

    fn of(executable: &Path) -> Self {
        ["python3", "curl", "dpkg"].into_iter().for_each(program);
        let folder = Folder::new();
        let serve = format!(
            "exec python3 -u -m http.server 0 --bind 127.0.0.1 --directory {} 2>/dev/null",
            folder.path().display()
        );
        let mut server = command(&serve).stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let url = greeting.split(['(', ')']).nth(1).unwrap().trim_end_matches('/').to_owned();
        let layout = "mkdir -p home releases/latest releases/download && ln -s ../../dist releases/latest/download";
        folder.sh(&format!("{layout} && ln -s ../../dist releases/download/v{}", model::VERSION)).ok();
        folder
            .sh(&format!(
                "install -D {} dist/bin/linux_$(dpkg --print-architecture)/kubectl-safeguards",
                executable.display()
            ))
            .ok();
        let release = Self { folder, url, server };
        release.package();
        release
    }

    pub fn package(&self) {
        sh(&format!("DIST={}/dist .ci/package archive {}", self.folder.path().display(), self.url)).ok();
    }

    /// In the empty home folder, without the binary under test on PATH.
    pub fn at_home(&self, script: &str) -> Run {
        let home = "export HOME=$PWD PATH=$PWD/.local/bin:$PWD/.krew/bin:${PATH#*:}";
        self.folder.sh(&format!("set -e; cd home; {home}; {script}"))
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}
