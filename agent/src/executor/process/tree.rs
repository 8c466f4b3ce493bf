//! Reaches all of a task's processes, to ask them to stop or to get rid of them.

use std::{ffi::CStr, io};

use nix::{
    sys::signal::{
        Signal::{self, SIGKILL},
        kill, killpg,
    },
    unistd::Pid,
};
use procfs::process::Stat;

use super::exit;
use crate::linux::{
    cgroup::Cgroup,
    processes::{Outcome, descendants, in_cgroup, kill_each, persist},
};

/// The name by which the health checker is told from the task's own processes.
pub const CHECKER_NAME: &CStr = c"muster-checker";

/// For a task that is being stopped, once its main process has exited. The main process's group has had the signal,
/// and nobody is left to pass it on to other groups. Without a cgroup, the task's processes are the caller's
/// descendants.
pub fn signal_other_groups(cgroup: &Cgroup, main: Pid, signal: Signal) -> io::Result<()> {
    let all = if cgroup.directories.is_empty() { descendants() } else { in_cgroup(cgroup) }?;
    // The health checker is killed at once: it would never exit, and has no work to save.
    let is_checker = |process: &&Stat| process.comm.as_bytes() == CHECKER_NAME.to_bytes();
    let checker = all.iter().filter(is_checker).map(|process| process.pid).collect::<Vec<_>>();
    for process in all.iter().filter(|process| process.pgrp != main.as_raw()) {
        let is_check = checker.contains(&process.pid) || checker.contains(&process.ppid);
        let _ = kill(Pid::from_raw(process.pid), if is_check { SIGKILL } else { signal });
    }
    Ok(())
}

/// Each death hands that process's children to the executor, so this reaches those that detached
/// themselves even without a cgroup.
pub fn kill_descendants(cgroup: &Cgroup) -> Outcome {
    let me = Pid::this().as_raw();
    let outcome = persist(|| {
        if !cgroup.try_destroy() {
            return Ok(Outcome::Survivors(kill_each(&in_cgroup(cgroup)?)));
        }
        if !exit::reap_all() {
            return Ok(Outcome::Gone);
        }
        let left = descendants()?;
        // Killing a whole group at once outruns a fork bomb.
        for child in left.iter().filter(|process| process.ppid == me && process.pgrp != me) {
            let _ = killpg(Pid::from_raw(child.pgrp), SIGKILL);
        }
        Ok(Outcome::Survivors(kill_each(&left)))
    });
    if outcome != Outcome::Gone {
        // Root's processes can have left the cgroup.
        drop(descendants().map(|left| kill_each(&left)));
    }
    outcome
}
