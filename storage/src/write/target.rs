//! A file that takes its name only when it is complete. Until then any file of that name stays as it was.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{Builder, TempPath};

/// A file that replaces another goes to the disk in steps, so that the last, which cannot be cancelled, is short.
const SYNC_BYTES: usize = 256 << 20;

pub(super) struct Target {
    file: Arc<File>,
    /// With symbolic links followed.
    path: PathBuf,
    state: State,
}

/// Takes a target's bytes.
pub(super) struct Sink {
    file: Arc<File>,
    /// `None` if the system may take its time.
    unsynced_bytes: Option<usize>,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced_bytes >= Some(SYNC_BYTES) {
            self.file.sync_data()?;
            self.unsynced_bytes = Some(0);
        }
        let len = self.file.write(bytes)?;
        self.unsynced_bytes = self.unsynced_bytes.map(|bytes| bytes + len);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum State {
    /// It has no name, so nothing is left even if the process is killed.
    #[cfg(target_os = "linux")]
    Nameless,
    /// It is removed when dropped.
    Named(TempPath),
    /// A device or a pipe, which cannot be replaced.
    Direct,
}

impl Target {
    /// The file is made in `folder`, which is on the same file system, or else beside `path`.
    pub fn create(path: &Path, folder: Option<&Path>) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if is_stream(path) {
            let file = OpenOptions::new().append(true).open(path)?.into();
            return Ok(Self { file, path: path.to_owned(), state: State::Direct });
        }
        let path = if existing.is_some() {
            // A file that may not be written may not be replaced.
            OpenOptions::new().write(true).open(path)?;
            fs::canonicalize(path)?
        } else {
            std::path::absolute(path)?
        };
        let (file, state) = temporary(folder.or(path.parent()).ok_or(io::ErrorKind::IsADirectory)?)?;
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { file: file.into(), path, state })
    }

    pub fn sink(&self) -> Sink {
        Sink { file: self.file.clone(), unsynced_bytes: self.replaces_a_file().then_some(0) }
    }

    fn replaces_a_file(&self) -> bool {
        !matches!(self.state, State::Direct) && self.path.exists()
    }

    pub fn commit(self) -> io::Result<()> {
        // A crash must not leave an empty file where a good one was.
        if self.replaces_a_file() {
            self.file.sync_data()?;
        }
        match self.state {
            State::Direct => Ok(()),
            State::Named(temporary) => Ok(temporary.persist(&self.path)?),
            #[cfg(target_os = "linux")]
            State::Nameless => match nameless::link(&self.file, &self.path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    let folder = self.path.parent().unwrap_or(&self.path);
                    let linked = hidden().make_in(folder, |name| nameless::link(&self.file, name))?;
                    Ok(linked.into_temp_path().persist(&self.path)?)
                }
                linked => linked,
            },
        }
    }
}

/// `/dev/stdout` counts even if it leads to a regular file, since its owner has that open.
pub(super) fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|stream| path.starts_with(stream))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn temporary(folder: &Path) -> io::Result<(File, State)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = nameless::create(folder) {
        return Ok((file, State::Nameless));
    }
    // The library's own would be private to the user, and its errors would name the temporary file.
    let create = |name: &Path| OpenOptions::new().write(true).create_new(true).open(name);
    let (file, name) = hidden().make_in(folder, create)?.into_parts();
    Ok((file, State::Named(name)))
}

fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".yokedb-").suffix(".partial");
    builder
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// `None` if the system could not make one, or could not name it later.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
