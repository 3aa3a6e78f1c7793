//! How much memory state gets, unless a flow says.

use std::sync::LazyLock;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// State on disk needs nearly as much again in buffers, and the rest is for rows, clients and compaction.
const PERCENT: u64 = 30;

/// A share of the memory that the process may use: the machine's, or its control group's if that is less.
pub fn default_state_memory() -> u64 {
    static USABLE: LazyLock<Option<u64>> = LazyLock::new(usable_memory);
    // A system that does not tell its memory sets no limit.
    USABLE.map_or(u64::MAX, |usable| usable / 100 * PERCENT)
}

fn usable_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}
