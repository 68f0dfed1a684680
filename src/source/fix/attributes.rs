//! Gives a new file the owner, mode and extended attributes of an old one. On Linux, an ACL is such an attribute.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use xattr::FileExt;

#[derive(PartialEq)]
struct Attributes {
    owner: u32,
    group: u32,
    mode: u32,
    extended: BTreeMap<OsString, Vec<u8>>,
}

impl Attributes {
    fn of(file: &File) -> io::Result<Self> {
        let names = match file.list_xattr() {
            Ok(names) => names.collect(),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
            Err(error) => return Err(error),
        };
        let mut extended = BTreeMap::new();
        for name in names {
            let value = file.get_xattr(&name)?.unwrap_or_default();
            extended.insert(name, value);
        }
        let metadata = file.metadata()?;
        Ok(Self { owner: metadata.uid(), group: metadata.gid(), mode: metadata.mode(), extended })
    }
}

/// Succeeds only if both files then have the same attributes.
pub fn copy(old: &File, new: &File) -> io::Result<()> {
    let wanted = Attributes::of(old)?;
    let initial = Attributes::of(new)?;
    // The mode comes last, so that it never opens the file to the wrong group or through an inherited ACL.
    if (initial.owner, initial.group) != (wanted.owner, wanted.group) {
        fchown(new, Some(wanted.owner), Some(wanted.group))?;
    }
    for name in initial.extended.keys() {
        if !wanted.extended.contains_key(name) {
            new.remove_xattr(name)?;
        }
    }
    for (name, value) in &wanted.extended {
        if initial.extended.get(name) != Some(value) {
            new.set_xattr(name, value)?;
        }
    }
    new.set_permissions(Permissions::from_mode(wanted.mode))?;
    // Some file systems accept a change and ignore it.
    if Attributes::of(new)? != wanted {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(())
}
