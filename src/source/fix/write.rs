//! Gives a file new text, and changes nothing else about it: not its encoding, nor who may read it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("it has changed since it was read, or is not valid {encoding}")]
    Changed { encoding: &'static str },
    #[error("it is read-only")]
    ReadOnly,
    #[error("it has another hard link, which would change with it or be cut off")]
    #[cfg_attr(not(unix), allow(dead_code))]
    HardLinked,
    #[error("cannot write it: {0}")]
    Io(#[from] io::Error),
    #[error("cannot write it: {error}. Its old text is in {}", backup.display())]
    Damaged { error: io::Error, backup: PathBuf },
}

pub fn write(path: &Path, old_text: &str, new_text: &str) -> Result<(), WriteError> {
    // A symbolic link is followed, so that it stays one.
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    if metadata.permissions().readonly() {
        return Err(WriteError::ReadOnly);
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&metadata) > 1 {
        return Err(WriteError::HardLinked);
    }
    // A rename asks only for the folder's permission. Opening the file to write asks for its own.
    let mut file = File::options().read(true).write(true).open(&path)?;
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    let (encoding, mark) = Encoding::for_bom(&old).unwrap_or((UTF_8, 0));
    if encode(old_text, encoding) != old[mark..] {
        return Err(WriteError::Changed { encoding: encoding.name() });
    }
    let new = [&old[..mark], &encode(new_text, encoding)].concat();
    #[cfg(target_os = "linux")]
    {
        let mut replacement = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        replacement.as_file_mut().write_all(&new)?;
        if super::attributes::copy(&file, replacement.as_file()).is_ok() {
            replacement.as_file().sync_data()?;
            replacement.persist(&path).map_err(io::Error::from)?;
            return Ok(());
        }
    }
    write_in_place(&mut file, &old, &new)
}

/// This keeps what cannot be copied, such as another user's ownership or an ACL on macOS or Windows. It is not atomic,
/// so a private copy of the old text exists until it has ended.
fn write_in_place(file: &mut File, old: &[u8], new: &[u8]) -> Result<(), WriteError> {
    let mut backup = NamedTempFile::with_prefix("safeguards-backup-")?;
    overwrite(backup.as_file_mut(), old)?;
    let Err(error) = overwrite(file, new) else { return Ok(()) };
    if overwrite(file, old).is_ok() {
        return Err(error.into());
    }
    backup.disable_cleanup(true);
    Err(WriteError::Damaged { error, backup: backup.path().into() })
}

/// The file is cut to length last, so that a full disk still has room for the old text.
fn overwrite(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()
}

/// `encoding_rs` reads UTF-16 but does not write it.
fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}
