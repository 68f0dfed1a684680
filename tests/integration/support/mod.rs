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

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use folder::Folder;
pub use random::Random;
pub use run::{Run, kubectl, safeguards, sh};

/// Returns from the test where a prerequisite is absent.
#[macro_export]
macro_rules! need {
    ($prerequisite:expr) => {
        match $prerequisite {
            Some(present) => present,
            None => return,
        }
    };
}

/// Says so past the harness's capture, or fails where nothing may be skipped.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(std::env::var_os("SAFEGUARDS_TEST_SKIP_NONE").is_none(), "this test needs {missing}");
    _ = writeln!(std::io::stderr(), "SKIPPED {}: it needs {missing}", std::thread::current().name().unwrap());
    None
}

/// Other people's manifests and Kubernetes' Pod Security cases, which are not part of the repository.
pub fn data(folder: &str) -> Option<PathBuf> {
    let found =
        std::env::var_os("SAFEGUARDS_TEST_DATA").and_then(|root| Path::new(&root).join(folder).canonicalize().ok());
    found.or_else(|| skip("SAFEGUARDS_TEST_DATA"))
}

pub fn program(name: &str) -> Option<()> {
    if sh(&format!("command -v {name}")).code == 0 { Some(()) } else { skip(name) }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}
