pub mod api;
pub mod browser;
pub mod cluster;
pub mod groups;
pub mod http;
pub mod https;
pub mod objects;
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

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Runs the binary in this folder.
    pub fn safeguards(&self, arguments: &str) -> Run {
        self.sh(&format!("kubectl-safeguards {arguments}"))
    }

    pub fn sh(&self, script: &str) -> Run {
        sh(&format!("cd '{}' && {script}", self.path().display()))
    }
}

/// A seeded generator (SplitMix64), so that a failing case is the same on every machine.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
