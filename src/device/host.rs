//! How much of the host's memory this process may use.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The least of the machine's memory, the process's own limits and those of its control groups.
pub fn memory_bytes() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        // SAFETY: sysconf only reads.
        let physical =
            unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        (physical as usize)
            .min(mappable_bytes())
            .min(group_limit(&groups, "/sys/fs/cgroup".as_ref()))
    });
    *BYTES
}

/// What `ulimit -v` and `ulimit -d` let the process map, whether it touches the pages or not.
pub fn mappable_bytes() -> usize {
    let limit_of = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes one `rlimit`, or nothing.
        unsafe { libc::getrlimit(resource, &mut limit) };
        usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
    };
    limit_of(libc::RLIMIT_AS).min(limit_of(libc::RLIMIT_DATA))
}

/// glibc reserves 64 MiB of address space for each thread that calls `malloc`, up to eight for each
/// core. If that space is limited, this keeps those arenas to a sixteenth of it.
#[cfg(feature = "connection")]
pub fn limit_malloc_arenas() {
    #[cfg(target_env = "gnu")]
    if let Ok(arenas) = i32::try_from(mappable_bytes() >> 30) {
        // SAFETY: this only sets a parameter of the allocator.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas.max(1)) };
    }
}

/// The lowest limit of the `groups`, as /proc/self/cgroup lists them, and of the groups above them.
fn group_limit(groups: &str, mount: &Path) -> usize {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, files) = match controllers {
            "" => (mount.to_path_buf(), &["memory.max", "memory.high"][..]),
            "memory" => (mount.join("memory"), &["memory.limit_in_bytes"][..]),
            _ => return None,
        };
        let folders = Path::new(group.trim_start_matches('/')).ancestors().map(|it| root.join(it));
        let files = folders.flat_map(|folder| files.iter().map(move |file| folder.join(file)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit_of).min().unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_parents_holds() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "4000\n"),
            ("pod/box/memory.max", "max\n"),
            ("pod/slow/memory.high", "3000\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        let limit = |groups| group_limit(groups, mount.path());
        assert_eq!(limit("0::/pod/box\n"), 4000);
        assert_eq!(limit("0::/pod/slow\n"), 3000);
        // A container of the first version sees its own group at the root, under the host's name.
        assert_eq!(limit("5:cpu:/pod\n4:memory:/docker/abc\n0::/\n"), 2000);
        assert_eq!([limit("0::/\n"), limit("")], [usize::MAX; 2]);
    }
}
