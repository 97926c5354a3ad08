//! The process and its machine: the memory that is left, and how a program that loads GPU drivers starts and ends.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use yokedb_ir::memory::{Bytes, Shortage};
use yokedb_ir::{Cause, Device, Error, Result};

/// Asking costs more than a smaller allocation risks.
const UNCHECKED_BYTES: u64 = 32 << 20;

/// Keeps Mesa from complaining on standard error that there is no desktop session. Its device selection layer looks
/// for one only to order the adapters, which the runtime does itself.
///
/// It has no effect once the process has a second thread.
pub fn quiet_drivers() {
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() && read_number("/proc/self/status", "Threads:") == Some(1) {
        // SAFETY: there is no other thread that could be using the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

/// Flushes standard output and ends the process at once.
///
/// Unlike `std::process::exit` it runs no library's exit handlers. A GPU driver's are slow, and can crash while
/// another thread is still opening the device.
pub fn exit(status: i32) -> ! {
    // Nobody is left to hear of a failure.
    let _ = std::io::stdout().flush();
    #[cfg(unix)]
    // SAFETY: `_exit` has no preconditions.
    unsafe {
        libc::_exit(status)
    }
    #[cfg(not(unix))]
    std::process::exit(status)
}

/// Refuses an amount that the system would grant now, only to kill the process once it is used.
pub fn check_room(bytes: u64) -> Result<()> {
    match (bytes >= UNCHECKED_BYTES).then(available_bytes).flatten() {
        Some(available) if bytes > available / 8 * 7 => {
            let shortage = Shortage { device: Device::Cpu, wanted_bytes: bytes, available_bytes: available / 8 * 7 };
            let (wanted, available) = (Bytes(bytes), Bytes(available));
            Err(Error::resource(format!("out of memory: {wanted} is needed, and the system has {available} left"))
                .caused_by(Cause::Shortage(shortage)))
        }
        _ => Ok(()),
    }
}

/// The machine's memory, or less if a container or a service manager allows the process less.
pub fn host_memory_bytes() -> Option<u64> {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(|| {
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        group_limit(Path::new("/sys/fs/cgroup"), &groups).into_iter().chain(physical_bytes()).min()
    });
    *BYTES
}

/// The least limit of the process's control groups and their ancestors, in either version of the hierarchy.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read_number(root.join(mount).join(group).join(file), "")).min()
    };
    groups.lines().filter_map(limit).min()
}

pub fn available_bytes() -> Option<u64> {
    let machine = read_number("/proc/meminfo", "MemAvailable:").map(|kib| kib << 10).or_else(physical_bytes);
    let containers = [
        ["memory.max", "memory.current", "memory.stat"],
        ["memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"],
    ];
    let in_container = containers.into_iter().filter_map(|files| {
        let [limit, usage, details] = files.map(|file| format!("/sys/fs/cgroup/{file}"));
        let (limit, usage) = (read_number(&limit, "")?, read_number(&usage, "")?);
        let file_cache: u64 =
            ["inactive_file ", "active_file "].iter().flat_map(|key| read_number(&details, key)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(file_cache)))
    });
    in_container.chain(machine).min()
}

/// Only Linux tells.
pub fn resident_bytes() -> Option<u64> {
    read_number("/proc/self/status", "VmRSS:").map(|kib| kib << 10)
}

/// Has the C library give its free memory back to the system.
pub fn trim_c_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the C library keep little free memory for each thread, which [`trim_c_heap`] cannot reach. It holds for the whole
/// process, so it is not for a library to ask.
pub fn tighten_c_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes only numbers, and refuses bad ones.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        // Setting either stops the other from growing, and a mapping for each block is slow.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
    }
}

/// The number after `key`, on the first line that starts with it.
fn read_number(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

#[cfg(unix)]
fn physical_bytes() -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, page_bytes) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    Some(u64::try_from(pages).ok()? * u64::try_from(page_bytes).ok()?)
}

/// Windows refuses an allocation that it cannot back.
#[cfg(not(unix))]
fn physical_bytes() -> Option<u64> {
    None
}

/// The bytes of a core's own cache, and of the one that the cores share.
pub fn cache_bytes() -> [u64; 2] {
    static FOUND: std::sync::LazyLock<[u64; 2]> = std::sync::LazyLock::new(|| {
        [(2, 1 << 20), (3, 16 << 20)].map(|(level, usual)| {
            let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{level}/size")).ok();
            text.and_then(|text| text.trim().strip_suffix('K')?.parse::<u64>().ok()).map_or(usual, |kib| kib << 10)
        })
    });
    *FOUND
}

/// False if the machine surely has no GPU but a software one, which is known without loading any driver.
pub fn may_have_gpu() -> bool {
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let devices = ["/dev/dri", "/dev/nvidiactl", "/dev/nvmap", "/dev/dxg", "/dev/mali0", "/dev/kgsl-3d0"];
        !cfg!(target_os = "linux") || devices.iter().any(|device| std::path::Path::new(device).exists())
    });
    *FOUND
}

/// Lets other threads go before this one and those that it starts. Only Linux has that for a single thread.
pub fn lower_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: `setpriority` has no preconditions, and a failure only leaves the priority as it was.
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, 19);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_on_the_way_to_the_root_counts() {
        let root = tempfile::tempdir().unwrap();
        let files = [("a/b/memory.max", "max"), ("a/memory.max", "700"), ("memory/memory.limit_in_bytes", "500")];
        for (file, limit) in files {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), format!("{limit}\n")).unwrap();
        }
        assert_eq!(group_limit(root.path(), "0::/a/b\n"), Some(700));
        assert_eq!(group_limit(root.path(), "3:cpu:/a\n4:memory:/not/mounted\n0::/\n"), Some(500));
        assert_eq!(group_limit(root.path(), "0::/other\n"), None);
    }
}
