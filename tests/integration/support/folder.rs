//! A temporary folder to run commands in.

use std::path::Path;

use super::{Run, sh};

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
