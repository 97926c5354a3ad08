//! A file for data that does not fit in memory.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use yokedb_ir::{Error, Result};

use crate::files::quoted;
use crate::positioned;

/// It has no name in its folder, so no other user can open it, and the system frees it however the process ends.
/// Any number of threads may use it at once.
#[derive(Debug)]
pub struct SpillFile {
    file: File,
    folder: PathBuf,
    len_bytes: AtomicU64,
}

impl SpillFile {
    pub fn new(folder: &Path) -> Result<Self> {
        let create = || {
            let file = tempfile::tempfile_in(folder)?;
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            Ok(file)
        };
        let file = create().map_err(|cause| failure("create", folder, &cause))?;
        Ok(Self { file, folder: folder.to_owned(), len_bytes: 0.into() })
    }

    pub(super) fn handle(&self) -> &File {
        &self.file
    }

    /// Gives the position of the first byte.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let start = self.len_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        positioned::write(&self.file, start, bytes).map_err(|cause| failure("write", &self.folder, &cause))?;
        Ok(start)
    }

    pub(super) fn read(&self, start: u64, len: usize) -> Result<Vec<u8>> {
        positioned::read_new(&self.file, start, len).map_err(|cause| failure("read", &self.folder, &cause))
    }

    pub fn read_at(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        positioned::read(&self.file, start, bytes).map_err(|cause| failure("read", &self.folder, &cause))
    }
}

fn failure(action: &str, folder: &Path, cause: &io::Error) -> Error {
    let cause = match cause.kind() {
        ErrorKind::StorageFull => "the disk is full".to_owned(),
        ErrorKind::NotFound => "there is no such folder".to_owned(),
        _ => cause.to_string(),
    };
    Error::io(format!("cannot {action} a temporary file in {}: {cause}", quoted(folder)))
        .hint("the query does not fit in memory; raise `memory_limit`, or choose another `temp_dir`".to_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn it_is_private_and_has_no_name() {
        let folder = tempfile::tempdir().unwrap();
        let spill = SpillFile::new(folder.path()).unwrap();
        assert_eq!((spill.append(b"ab").unwrap(), spill.append(b"cd").unwrap()), (0, 2));
        let mut bytes = [0; 2];
        spill.read_at(1, &mut bytes).unwrap();
        let metadata = spill.file.metadata().unwrap();
        assert_eq!((&bytes, metadata.mode() & 0o777, metadata.nlink()), (b"bc", 0o600, 0));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_full_disk_is_named() {
        let error = failure("write", Path::new("spill"), &io::Error::from_raw_os_error(libc::ENOSPC));
        assert_eq!(error.message, "cannot write a temporary file in 'spill': the disk is full");
    }
}
