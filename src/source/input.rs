//! Gathers the text of everything that was named.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Diagnostic, Provenance, Source, folder};

/// About 100,000 workloads. More can be passed as several files.
const MAX_INPUT: u64 = 100 << 20;

#[derive(Default)]
pub struct Inputs {
    pub sources: Vec<Source>,
    pub errors: Vec<Diagnostic>,
    pub notes: Vec<Diagnostic>,
    /// Files in folders that were not opened, being parts of a kustomization.
    pub skipped: usize,
    /// The kustomizations that were met in folders.
    pub kustomizations: Vec<PathBuf>,
    pub(super) has_links: bool,
}

impl Inputs {
    /// Files, folders, pipes, and `-` for stdin. A file that is named twice, or linked to, is read once.
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut inputs = Self::default();
        let mut wanted = Vec::new();
        for path in paths {
            if path == Path::new("-") {
                wanted.push(Provenance::Stdin);
            } else if path.is_dir() {
                wanted.extend(folder::manifests(path, &mut inputs).into_iter().map(Provenance::Found));
            } else {
                wanted.push(Provenance::Named(path.clone()));
            }
        }
        if paths.len() > 1 || inputs.has_links {
            let mut seen: HashSet<Option<PathBuf>> = HashSet::new();
            wanted.retain(|it| seen.insert(it.path().map(|path| path.canonicalize().unwrap_or_else(|_| path.into()))));
        }
        for result in wanted.into_par_iter().map(Source::read).collect::<Vec<Result<Source, Diagnostic>>>() {
            match result {
                Ok(source) => inputs.sources.push(source),
                Err(error) => inputs.errors.push(error),
            }
        }
        inputs
    }

    /// Reads the named files again, after they have been written to.
    pub fn reread(&mut self, names: &[String]) {
        let names: HashSet<&String> = names.iter().collect();
        for source in self.sources.iter_mut().filter(|source| names.contains(&source.name)) {
            match Source::read(source.provenance.clone()) {
                Ok(fresh) => *source = fresh,
                Err(error) => self.errors.push(error),
            }
        }
    }
}

impl Provenance {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Named(path) | Self::Found(path) => Some(path),
            Self::Stdin | Self::Rendered => None,
        }
    }
}

impl Source {
    pub fn read(provenance: Provenance) -> Result<Self, Diagnostic> {
        let name = provenance
            .path()
            .map_or("<stdin>".into(), |path| path.strip_prefix(".").unwrap_or(path).display().to_string());
        let bytes = match provenance.path() {
            Some(path) => File::open(path).and_then(|file| read_bounded(&file, file.metadata()?.len())),
            None => read_bounded(io::stdin().lock(), 0),
        };
        match bytes {
            Ok(bytes) => Ok(Self::decode(name, &bytes, provenance)),
            Err(_) if name.starts_with("http:") || name.starts_with("https:") => {
                Err(Diagnostic::about(name, "dry-run downloads nothing: pipe the file in, with -f -"))
            }
            Err(error) => Err(Diagnostic::about(name, format!("cannot read it: {error}"))),
        }
    }
}

/// `size` is 0 for a pipe, whose buffer is reserved whole so that it never has to be copied.
fn read_bounded(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::other(format!("it is larger than {} MiB; split it into several files", MAX_INPUT >> 20));
    if size > MAX_INPUT {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(if size == 0 { MAX_INPUT } else { size } as usize + 1);
    if reader.take(MAX_INPUT + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT { Err(too_large()) } else { Ok(bytes) }
}
