//! A Linux binary, with the loader and the libraries that it needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use goblin::elf::{Elf, header};

pub(crate) const PATH_IN_IMAGE: &str = "kubectl-safeguards";
pub(crate) const LIBRARY_FOLDER: &str = "lib";

pub struct Executable {
    /// As Kubernetes and OCI name it, such as `amd64`.
    pub architecture: &'static str,
    /// The contents of each file, by its path in the image without the leading slash.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExecutableError {
    #[error(transparent)]
    OwnPathUnknown(std::io::Error),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error(
        "{0} is not a Linux program, and the webhook runs on Linux. Pass a Linux build with --binary, or a ready image \
         with --image"
    )]
    NotLinux(PathBuf),
    #[error("{0} is built for a CPU that this cannot make an image for. Pass --image")]
    UnsupportedCpu(PathBuf),
    #[error("the binary needs {0}, which this machine lacks for its CPU. Pass a static build with --binary")]
    MissingLibrary(String),
    #[error(transparent)]
    InvalidLibrary(#[from] goblin::error::Error),
}

impl Executable {
    /// Reads `binary`, or else the running program.
    pub fn read(binary: Option<&Path>) -> Result<Self, ExecutableError> {
        let path = match binary {
            Some(path) => path.to_owned(),
            None => std::env::current_exe().map_err(ExecutableError::OwnPathUnknown)?,
        };
        let bytes = std::fs::read(&path).map_err(|cause| ExecutableError::Unreadable { path: path.clone(), cause })?;
        let Ok(elf) = Elf::parse(&bytes) else { return Err(ExecutableError::NotLinux(path)) };
        let (architecture, triple) = match elf.header.e_machine {
            header::EM_X86_64 if elf.is_64 => ("amd64", "x86_64-linux-gnu"),
            header::EM_AARCH64 if elf.is_64 => ("arm64", "aarch64-linux-gnu"),
            header::EM_PPC64 if elf.is_64 && elf.little_endian => ("ppc64le", "powerpc64le-linux-gnu"),
            header::EM_S390 if elf.is_64 => ("s390x", "s390x-linux-gnu"),
            header::EM_RISCV if elf.is_64 => ("riscv64", "riscv64-linux-gnu"),
            _ => return Err(ExecutableError::UnsupportedCpu(path)),
        };
        // A static binary has no loader, and needs no other file.
        let mut files = match elf.interpreter {
            Some(loader) => loader_and_libraries(&elf, loader, &library_folders(&elf, &path, loader, triple))?,
            None => BTreeMap::new(),
        };
        files.insert(PATH_IN_IMAGE.into(), bytes);
        Ok(Self { architecture, files })
    }
}

/// Reads the loader, the binary's libraries, and their libraries in turn.
fn loader_and_libraries(
    binary: &Elf,
    loader: &str,
    folders: &[PathBuf],
) -> Result<BTreeMap<String, Vec<u8>>, ExecutableError> {
    let loader_name = loader.rsplit('/').next().unwrap_or(loader);
    let mut files = BTreeMap::new();
    files.insert(loader.trim_start_matches('/').to_owned(), find_library(loader_name, folders, binary)?);
    let mut needed: Vec<String> = binary.libraries.iter().map(ToString::to_string).collect();
    while let Some(name) = needed.pop() {
        let path_in_image = format!("{LIBRARY_FOLDER}/{name}");
        if name != loader_name && !files.contains_key(&path_in_image) {
            let library = find_library(&name, folders, binary)?;
            needed.extend(Elf::parse(&library)?.libraries.iter().map(ToString::to_string));
            files.insert(path_in_image, library);
        }
    }
    Ok(files)
}

/// Where the loader would look. The binary is never run to find out, since it may be for another CPU.
fn library_folders(elf: &Elf, binary: &Path, loader: &str, triple: &str) -> Vec<PathBuf> {
    let origin = binary.parent().unwrap_or(Path::new(".")).to_string_lossy();
    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in elf.rpaths.iter().chain(&elf.runpaths).flat_map(|list| list.split(':')) {
        folders.push(folder.replace("$ORIGIN", &origin).into());
    }
    if let Some(loader_folder) = Path::new(loader).parent() {
        folders.push(loader_folder.into());
    }
    folders
        .extend([format!("/lib/{triple}"), format!("/usr/lib/{triple}"), format!("/usr/{triple}/lib")].map(Into::into));
    folders.extend(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(Into::into));
    folders
}

/// Reads the first file of this name that is built for the same CPU as the binary.
fn find_library(name: &str, folders: &[PathBuf], binary: &Elf) -> Result<Vec<u8>, ExecutableError> {
    for folder in folders {
        if let Ok(bytes) = std::fs::read(folder.join(name))
            && Elf::parse_header(&bytes).is_ok_and(|header| header.e_machine == binary.header.e_machine)
        {
            return Ok(bytes);
        }
    }
    Err(ExecutableError::MissingLibrary(name.into()))
}
