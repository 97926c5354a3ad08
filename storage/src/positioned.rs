//! Reads and writes at a given place in a file, so that threads can share one handle.

use std::fs::File;
use std::io;

/// Reads into new memory, which need not be cleared first.
pub(crate) fn read_new(file: &File, start: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.max(1));
    // What this leaves unread is read below, which also meets any error again.
    #[cfg(target_os = "linux")]
    let _ = rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), start);
    let done = bytes.len().min(len);
    bytes.resize(len, 0);
    read(file, start + done as u64, &mut bytes[done..])?;
    Ok(bytes)
}

#[cfg(unix)]
pub(crate) fn read(file: &File, start: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, start)
}

#[cfg(unix)]
pub(crate) fn write(file: &File, start: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, start)
}

#[cfg(windows)]
pub(crate) fn read(file: &File, start: u64, bytes: &mut [u8]) -> io::Result<()> {
    in_parts(bytes.len(), |done| {
        std::os::windows::fs::FileExt::seek_read(file, &mut bytes[done..], start + done as u64)
    })
}

#[cfg(windows)]
pub(crate) fn write(file: &File, start: u64, bytes: &[u8]) -> io::Result<()> {
    in_parts(bytes.len(), |done| std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], start + done as u64))
}

#[cfg(windows)]
fn in_parts(len: usize, mut transfer: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match transfer(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => done += more,
        }
    }
    Ok(())
}
