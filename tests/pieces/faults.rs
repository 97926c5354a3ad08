//! What a process leaves behind when it fails or is ended in the middle of a large query.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const SPILLS: &str = "COPY (SELECT DISTINCT range::HUGEINT << 70 FROM range(9000000000)) TO 'target.csv'";
const WRITES: &str = "COPY (FROM range(9000000000)) TO 'target.csv'";

/// Runs a statement after a command of the shell, in a folder that has only its target.
fn start(first: &str, sql: &str) -> (TempDir, Child) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("target.csv"), "as it was").unwrap();
    let child = Command::new("sh")
        .args(["-c", &format!("{first}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_yokedb")])
        .args(["--device", "cpu", "--threads", "2", "--memory-limit", "8MB", "--temp-dir", ".", "-c", sql])
        .current_dir(folder.path())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    (folder, child.unwrap())
}

/// The exit status and the complaint, once the folder is found to be as it was.
fn end(folder: &Path, child: Child) -> (Option<i32>, String) {
    let output = child.wait_with_output().unwrap();
    assert_eq!(Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name())), ["target.csv"]);
    assert_eq!(std::fs::read_to_string(folder.join("target.csv")).unwrap(), "as it was");
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn wait_for_writing(folder: &Path, child: &mut Child) {
    let (folder, handles) = (folder.canonicalize().unwrap(), format!("/proc/{}/fd", child.id()));
    let is_written = |handle: std::path::PathBuf| {
        handle.read_link().is_ok_and(|file| file.starts_with(&folder))
            && handle.metadata().is_ok_and(|file| file.len() > 1000)
    };
    while !std::fs::read_dir(&handles).unwrap().flatten().any(|handle| is_written(handle.path())) {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it wrote");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_disk_that_takes_no_more_is_an_error() {
    for (sql, complaint) in [(SPILLS, "cannot write a temporary file in '.'"), (WRITES, "target.csv")] {
        let (folder, child) = start("trap '' XFSZ; ulimit -f 64", sql);
        let (status, error) = end(folder.path(), child);
        assert!(status == Some(1) && error.contains(complaint) && error.contains("too large"), "{error}");
    }
}

#[test]
fn a_signal_leaves_no_file() {
    for sql in [SPILLS, WRITES] {
        for (signal, expected) in [("INT", Some(130)), ("KILL", None)] {
            let (folder, mut child) = start(":", sql);
            wait_for_writing(folder.path(), &mut child);
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
            let (status, error) = end(folder.path(), child);
            assert_eq!(status, expected, "{error}");
        }
    }
}
