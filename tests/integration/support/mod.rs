pub mod api;
pub mod browser;
pub mod cluster;
mod folder;
pub mod groups;
pub mod http;
pub mod https;
pub mod objects;
mod random;
pub mod random_pods;
pub mod registry;
pub mod release;
pub mod run;
pub mod sigstore;
pub mod terminal;
pub mod wasm;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use folder::Folder;
pub use random::Random;
pub use run::{Run, kubectl, safeguards, sh};

/// The value of a variable that `tests/run` sets.
#[track_caller]
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("this test needs {name}; run it with tests/run"))
}

/// Other people's manifests and Kubernetes' Pod Security cases, which are not part of the repository.
#[track_caller]
pub fn data(folder: &str) -> PathBuf {
    let root = std::env::var_os("SAFEGUARDS_TEST_DATA");
    let found = root.and_then(|root| Path::new(&root).join(folder).canonicalize().ok());
    found
        .unwrap_or_else(|| panic!("this test needs $SAFEGUARDS_TEST_DATA/{folder}; CONTRIBUTING.md says what it holds"))
}

/// Fails the test unless the program is on PATH.
#[track_caller]
pub fn program(name: &str) {
    assert!(sh(&format!("command -v {name}")).code == 0, "this test needs {name}; tests/run installs it");
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    let mut pause = Duration::from_millis(200);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(pause);
        // Asking takes processor time from what is being waited for.
        pause = (pause * 5 / 4).min(Duration::from_secs(1));
    }
}
