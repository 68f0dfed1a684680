//! A Linux binary, with the loader and the libraries that it needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use goblin::elf::{Elf, header};

pub const PATH_IN_IMAGE: &str = "kubectl-safeguards";
pub const LIBRARY_FOLDER: &str = "lib";

pub struct Executable {
    /// As Kubernetes and OCI name it.
    pub architecture: &'static str,
    /// By path in the image, without the leading slash.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Executable {
    /// Reads `binary`, or else the running program.
    pub fn read(binary: Option<&Path>) -> anyhow::Result<Self> {
        let path = binary.map_or_else(std::env::current_exe, |path| Ok(path.to_owned()))?;
        let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let Ok(elf) = Elf::parse(&bytes) else {
            bail!(
                "{} is not a Linux program, and the webhook runs on Linux. Pass a Linux build with --binary, or a \
                 ready image with --image",
                path.display()
            );
        };
        let (architecture, triple) = match (elf.header.e_machine, elf.is_64, elf.little_endian) {
            (header::EM_X86_64, true, _) => ("amd64", "x86_64-linux-gnu"),
            (header::EM_AARCH64, true, _) => ("arm64", "aarch64-linux-gnu"),
            (header::EM_PPC64, true, true) => ("ppc64le", "powerpc64le-linux-gnu"),
            (header::EM_S390, true, _) => ("s390x", "s390x-linux-gnu"),
            (header::EM_RISCV, true, _) => ("riscv64", "riscv64-linux-gnu"),
            _ => bail!("{} is built for a CPU that this cannot make an image for. Pass --image", path.display()),
        };
        let mut files = BTreeMap::new();
        if let Some(loader) = elf.interpreter {
            let folders = library_folders(&elf, &path, loader, triple);
            let loader_name = loader.rsplit('/').next().unwrap_or(loader);
            files.insert(loader.trim_start_matches('/').to_owned(), find_library(loader_name, &folders, &elf)?);
            let mut needed: Vec<String> = elf.libraries.iter().map(ToString::to_string).collect();
            while let Some(name) = needed.pop() {
                let in_image = format!("{LIBRARY_FOLDER}/{name}");
                if name != loader_name && !files.contains_key(&in_image) {
                    let library = find_library(&name, &folders, &elf)?;
                    needed.extend(Elf::parse(&library)?.libraries.iter().map(ToString::to_string));
                    files.insert(in_image, library);
                }
            }
        }
        files.insert(PATH_IN_IMAGE.into(), bytes);
        Ok(Self { architecture, files })
    }
}

/// Where the loader would look. The binary is never run to find out, since it may be for another CPU.
fn library_folders(elf: &Elf, binary: &Path, loader: &str, triple: &str) -> Vec<PathBuf> {
    let origin = binary.parent().unwrap_or(Path::new(".")).to_string_lossy();
    let own = elf.rpaths.iter().chain(&elf.runpaths).flat_map(|list| list.split(':'));
    let loaders = Path::new(loader).parent().map(Path::to_owned);
    let system = ["/lib/{}", "/usr/lib/{}", "/usr/{}/lib", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];
    let own = own.map(|folder| PathBuf::from(folder.replace("$ORIGIN", &origin)));
    own.chain(loaders).chain(system.map(|folder| folder.replace("{}", triple).into())).collect()
}

fn find_library(name: &str, folders: &[PathBuf], user: &Elf) -> anyhow::Result<Vec<u8>> {
    let fits = |bytes: &Vec<u8>| Elf::parse_header(bytes).is_ok_and(|header| header.e_machine == user.header.e_machine);
    let found = folders.iter().filter_map(|folder| std::fs::read(folder.join(name)).ok()).find(fits);
    found.with_context(|| {
        format!("the binary needs {name}, which this machine lacks for its CPU. Pass a static build with --binary")
    })
}
