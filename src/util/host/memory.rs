//! How much RAM this process can still take.

use std::fs;
use std::path::Path;

/// The files of a memory cgroup, in one version of the kernel's interface.
struct Interface {
    /// The controller's folder, below the folder where cgroups are mounted.
    folder: &'static str,
    limits: &'static [&'static str],
    /// The lines of `memory.stat` that count what cannot be reclaimed. The page cache can be.
    resident: [&'static str; 2],
}

const VERSION_1: Interface =
    Interface { folder: "memory", limits: &["memory.limit_in_bytes"], resident: ["total_rss", "total_shmem"] };
/// Beyond `memory.high` a process is slowed almost to a halt, so that counts as a limit too.
const VERSION_2: Interface =
    Interface { folder: "", limits: &["memory.max", "memory.high"], resident: ["anon", "shmem"] };

/// The bytes that the process can still take, within the limits of its container or batch job.
pub(crate) fn available_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let allowed = left_by_cgroups(&membership, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX);
    match system.available_memory() {
        0 => allowed,
        available => available.min(allowed),
    }
}

/// The least that is left in the process's cgroup and in each one above it. Slurm limits a job some levels above its tasks.
///
/// `membership` has a line `NUMBER:CONTROLLERS:PATH` for each hierarchy. A container may be told a path of which it sees
/// only the last cgroup, as its root.
fn left_by_cgroups(membership: &str, mount: &Path) -> Option<u64> {
    let in_hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let interface = match controllers {
            "" => VERSION_2,
            _ if controllers.split(',').any(|controller| controller == "memory") => VERSION_1,
            _ => return None,
        };
        let cgroups = Path::new(path.trim_start_matches('/')).ancestors();
        cgroups.filter_map(|cgroup| interface.left_in(&mount.join(interface.folder).join(cgroup))).min()
    };
    membership.lines().filter_map(in_hierarchy).min()
}

impl Interface {
    /// The bytes that are left in a cgroup, or `None` if it has no limit.
    fn left_in(&self, cgroup: &Path) -> Option<u64> {
        let read = |name: &str| fs::read_to_string(cgroup.join(name)).unwrap_or_default();
        let limit = self.limits.iter().filter_map(|name| read(name).trim().parse::<u64>().ok()).min()?;
        let statistics = read("memory.stat");
        let counts = statistics.lines().filter_map(|line| line.split_once(' '));
        let resident =
            counts.filter(|(name, _)| self.resident.contains(name)).filter_map(|(_, bytes)| bytes.parse::<u64>().ok());
        Some(limit.saturating_sub(resident.sum()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        left_by_cgroups(membership, mount.path())
    }

    #[test]
    fn a_limit_above_the_processs_own_cgroup_holds_and_the_page_cache_is_free() {
        let files = [
            ("slurm/memory.max", "90000\n"),
            ("slurm/job_7/memory.max", "8000\n"),
            ("slurm/job_7/memory.stat", "anon 1000\nfile 6000\nshmem 200\nanon_thp 500\n"),
            ("slurm/job_7/step_0/memory.max", "max\n"),
            ("slurm/job_8/memory.max", "10\n"),
        ];
        assert_eq!(left("0::/slurm/job_7/step_0/task_0\n", &files), Some(6800));
        assert_eq!(left("0::/elsewhere\n", &files), None);
        assert_eq!(left("0::/a\n", &[("a/memory.max", "max\n"), ("a/memory.high", "700\n")]), Some(700));
    }

    #[test]
    fn version_1_and_containers_are_limited_too() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/job/memory.limit_in_bytes", "5000\n"),
            ("memory/job/memory.stat", "rss 5\ntotal_cache 3000\ntotal_rss 1000\n"),
        ];
        assert_eq!(left("5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/\n", &files), Some(4000));
        assert_eq!(left("4:memory:/docker/abc\n", &[("memory/memory.limit_in_bytes", "300\n")]), Some(300));
        assert_eq!(left("0::/\n", &[("memory.max", "300\n")]), Some(300));
    }
}
