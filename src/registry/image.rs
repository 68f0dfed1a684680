//! A one-layer OCI image. The same binary always gives the same digest.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::executable::{Executable, LIBRARY_FOLDER, PATH_IN_IMAGE};
use crate::sha256;

pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Blob {
    pub(crate) bytes: bytes::Bytes,
    /// `sha256:…`
    pub digest: String,
}

impl Blob {
    fn new(bytes: Vec<u8>) -> Self {
        Self { digest: sha256(&bytes), bytes: bytes.into() }
    }

    fn descriptor(&self, media_type: &str) -> Value {
        json!({"mediaType": media_type, "digest": self.digest, "size": self.bytes.len()})
    }

    /// Its path in an OCI layout.
    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

pub struct OciImage {
    pub(crate) layer: Blob,
    pub(crate) config: Blob,
    pub manifest: Blob,
}

impl OciImage {
    pub fn build(executable: &Executable) -> std::io::Result<Self> {
        let files: Vec<(&str, &[u8])> =
            executable.files.iter().map(|(path, bytes)| (path.as_str(), bytes.as_slice())).collect();
        let unpacked = write_tar(Vec::new(), &files)?;
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        gzip.write_all(&unpacked)?;
        let layer = Blob::new(gzip.finish()?);
        let config = json!({
            "architecture": executable.architecture,
            "os": "linux",
            "config": {
                "User": "65532:65532",
                "Entrypoint": [format!("/{PATH_IN_IMAGE}")],
                "Env": [format!("LD_LIBRARY_PATH=/{LIBRARY_FOLDER}")],
                "Labels": {"org.opencontainers.image.title": "kubectl-safeguards"},
            },
            "rootfs": {"type": "layers", "diff_ids": [sha256(&unpacked)]},
        });
        let config = Blob::new(config.to_string().into());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config.descriptor("application/vnd.oci.image.config.v1+json"),
            "layers": [layer.descriptor("application/vnd.oci.image.layer.v1.tar+gzip")],
        });
        Ok(Self { layer, config, manifest: Blob::new(manifest.to_string().into()) })
    }

    /// The tag differs for each build, so that no push moves a tag that a cluster depends on.
    pub fn tag(&self) -> String {
        format!("{}-{}", model::VERSION, &self.manifest.digest["sha256:".len()..][..12])
    }

    /// The name in an archive. No registry answers for `.invalid`, so a node never pulls a stranger's image for it.
    pub fn local_name(&self) -> String {
        format!("local.invalid/kubectl-safeguards:{}", self.tag())
    }

    /// Writes an OCI layout that is also a Docker archive, so that any runtime loads it.
    pub fn write_archive(&self, out: impl Write) -> std::io::Result<()> {
        let mut descriptor = self.manifest.descriptor(MANIFEST_TYPE);
        descriptor["annotations"] =
            json!({"io.containerd.image.name": self.local_name(), "org.opencontainers.image.ref.name": self.tag()});
        let layout = json!({"imageLayoutVersion": "1.0.0"}).to_string();
        let index = json!({"schemaVersion": 2, "manifests": [descriptor]}).to_string();
        let docker_manifest =
            json!([{"Config": self.config.path(), "RepoTags": [self.local_name()], "Layers": [self.layer.path()]}])
                .to_string();
        let files: [(&str, &[u8]); 6] = [
            ("oci-layout", layout.as_bytes()),
            ("index.json", index.as_bytes()),
            ("manifest.json", docker_manifest.as_bytes()),
            (&self.layer.path(), &self.layer.bytes),
            (&self.config.path(), &self.config.bytes),
            (&self.manifest.path(), &self.manifest.bytes),
        ];
        write_tar(out, &files)?.flush()
    }
}

/// Writes the files, each a path and its contents, after the folders that they are in.
fn write_tar<W: Write>(out: W, files: &[(&str, &[u8])]) -> std::io::Result<W> {
    let mut archive = tar::Builder::new(out);
    let mut folders: BTreeSet<&Path> = files.iter().flat_map(|(path, _)| Path::new(path).ancestors().skip(1)).collect();
    folders.remove(Path::new(""));
    for folder in folders {
        archive.append_data(&mut tar_header(tar::EntryType::Directory, 0), folder, std::io::empty())?;
    }
    for (path, bytes) in files {
        archive.append_data(&mut tar_header(tar::EntryType::Regular, bytes.len()), path, *bytes)?;
    }
    archive.into_inner()
}

/// Every entry is owned by root and dated 1970, so that the digest does not depend on this machine.
fn tar_header(entry_type: tar::EntryType, size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
