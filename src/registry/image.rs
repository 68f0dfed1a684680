//! A one-layer OCI image. The same binary always gives the same digest.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::executable::{Executable, LIBRARY_FOLDER, PATH_IN_IMAGE};
use super::sha256;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Blob {
    pub bytes: bytes::Bytes,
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

    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

pub struct OciImage {
    pub layer: Blob,
    pub config: Blob,
    pub manifest: Blob,
}

impl OciImage {
    pub fn build(executable: &Executable) -> std::io::Result<Self> {
        let files = executable.files.iter().map(|(path, bytes)| (path.clone(), bytes.as_slice()));
        let unpacked = tar(Vec::new(), files.collect())?;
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

    /// Differs for each build, so that no push moves a tag that a cluster depends on.
    pub fn tag(&self) -> String {
        format!("{}-{}", model::VERSION, &self.manifest.digest["sha256:".len()..][..12])
    }

    /// The name in an archive. No registry answers for `.invalid`, so a node never pulls a stranger's image for it.
    pub fn local_name(&self) -> String {
        format!("local.invalid/kubectl-safeguards:{}", self.tag())
    }

    /// An OCI layout that is also a Docker archive, so that any runtime loads it.
    pub fn write_archive(&self, out: impl Write) -> std::io::Result<()> {
        let mut descriptor = self.manifest.descriptor(MANIFEST_TYPE);
        descriptor["annotations"] =
            json!({"io.containerd.image.name": self.local_name(), "org.opencontainers.image.ref.name": self.tag()});
        let documents = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [descriptor]})),
            (
                "manifest.json",
                json!([{"Config": self.config.path(), "RepoTags": [self.local_name()], "Layers": [self.layer.path()]}]),
            ),
        ];
        let documents = documents.map(|(path, json)| (path.to_owned(), json.to_string()));
        let blobs = [&self.layer, &self.config, &self.manifest].map(|blob| (blob.path(), blob.bytes.as_ref()));
        tar(out, documents.iter().map(|(path, json)| (path.clone(), json.as_bytes())).chain(blobs).collect())?.flush()
    }
}

/// Owned by root and dated 1970, so that nothing of this machine is in it.
fn tar<W: Write>(out: W, files: Vec<(String, &[u8])>) -> std::io::Result<W> {
    let mut archive = tar::Builder::new(out);
    let folders: BTreeSet<&Path> = files.iter().flat_map(|(path, _)| Path::new(path).ancestors().skip(1)).collect();
    let folders = folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()).map(|folder| (folder, None));
    for (path, bytes) in folders.chain(files.iter().map(|(path, bytes)| (Path::new(path), Some(*bytes)))) {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(if bytes.is_some() { tar::EntryType::Regular } else { tar::EntryType::Directory });
        header.set_size(bytes.unwrap_or_default().len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, bytes.unwrap_or_default())?;
    }
    archive.into_inner()
}
