//! Finds all of a task's processes, to ask them to stop or to get rid of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    io, thread,
    time::{Duration, Instant},
};

use nix::{
    libc::ESRCH,
    sys::signal::{
        Signal::{self, SIGKILL},
        kill, killpg,
    },
    unistd::Pid,
};
use procfs::{
    ProcError, ProcResult,
    process::{Stat, all_processes},
};
use serde::{Deserialize, Serialize};

use super::{checker, exit};
use crate::cgroup::Cgroup;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A process that outlives SIGKILL for this long is stuck in the kernel. It runs none of its own code again.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since boot. It tells the process from a later one with its id.
    pub start_time: u64,
}

impl Process {
    fn of(stat: &Stat) -> Self {
        Self { pid: stat.pid, start_time: stat.starttime }
    }
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Gone,
    /// These have been sent SIGKILL. With none, only the cgroup is left.
    Survivors(BTreeSet<Process>),
}

/// Leaves out the processes that have exited meanwhile, or that are hidden from this user.
fn stats(processes: impl Iterator<Item = ProcResult<procfs::process::Process>>) -> io::Result<Vec<Stat>> {
    let mut stats = Vec::new();
    for process in processes {
        match process.and_then(|process| process.stat()) {
            Ok(stat) => stats.push(stat),
            Err(ProcError::Io(error, _)) if error.raw_os_error() != Some(ESRCH) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(stats)
}

fn everyone() -> io::Result<Vec<Stat>> {
    stats(all_processes().map_err(io::Error::other)?)
}

fn members(cgroup: &Cgroup) -> io::Result<Vec<Stat>> {
    stats(cgroup.members()?.into_iter().map(procfs::process::Process::new))
}

fn descendants() -> io::Result<Vec<Stat>> {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for process in everyone()? {
        children.entry(process.ppid).or_default().push(process);
    }
    let mut found = children.remove(&Pid::this().as_raw()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    Ok(found)
}

/// A process whose first thread has exited looks like a zombie, while its others go on.
fn is_alive(process: &Stat) -> bool {
    !matches!(process.state, 'Z' | 'X') || process.num_threads > 1
}

/// Returns those that are alive, and that this user may kill.
fn kill_each(processes: &[Stat]) -> BTreeSet<Process> {
    let alive = processes.iter().filter(|process| is_alive(process));
    alive.filter(|process| kill(Pid::from_raw(process.pid), SIGKILL).is_ok()).map(Process::of).collect()
}

/// Repeats a round of killing until nothing is left, or the same processes have outlived it for too long.
fn persist(mut round: impl FnMut() -> io::Result<Outcome>) -> Outcome {
    let mut pause = FIRST_PAUSE;
    let mut killed = BTreeSet::new();
    let mut since = Instant::now();
    loop {
        match round() {
            Ok(Outcome::Gone) => return Outcome::Gone,
            Ok(Outcome::Survivors(left)) if !left.is_subset(&killed) => {
                (killed, since, pause) = (left, Instant::now(), FIRST_PAUSE);
            }
            Ok(survivors) if since.elapsed() >= KILL_TIMEOUT => return survivors,
            // Processes that cannot be listed are not gone.
            Ok(_) | Err(_) => {}
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// For a task that is being stopped, once its main process has exited. That one's group has had the signal, and
/// nobody is left to pass it on to the others. Without a cgroup, they are the caller's descendants.
pub(super) fn signal_other_groups(cgroup: &Cgroup, main: Pid, signal: Signal) -> io::Result<()> {
    let all = if cgroup.directories.is_empty() { descendants() } else { members(cgroup) }?;
    // The health checker would never exit, and is no part of what has to be saved.
    let is_checker = |process: &&Stat| process.comm.as_bytes() == checker::NAME.to_bytes();
    let checker = all.iter().filter(is_checker).map(|process| process.pid).collect::<Vec<_>>();
    for process in all.iter().filter(|process| process.pgrp != main.as_raw()) {
        let is_check = checker.contains(&process.pid) || checker.contains(&process.ppid);
        let _ = kill(Pid::from_raw(process.pid), if is_check { SIGKILL } else { signal });
    }
    Ok(())
}

/// For the executor. Each death hands that process's children to it, so this reaches those that detached
/// themselves even without a cgroup.
pub(super) fn kill_descendants(cgroup: &Cgroup) -> Outcome {
    let me = Pid::this().as_raw();
    let outcome = persist(|| {
        if !cgroup.try_destroy() {
            return Ok(Outcome::Survivors(kill_each(&members(cgroup)?)));
        }
        if !exit::reap_all() {
            return Ok(Outcome::Gone);
        }
        let left = descendants()?;
        // A whole group at once outruns a fork bomb.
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

/// For the agent: whatever may be left of a task that has no executor any more.
#[derive(Clone, Debug, Default)]
pub struct Orphans {
    pub cgroup: Cgroup,
    /// The executor, whose session they are in unless they left it.
    pub session: Option<Process>,
    /// Those that the executor could not get rid of.
    pub survivors: BTreeSet<Process>,
}

impl Orphans {
    /// Blocks until they are gone, or have shown that they cannot be killed.
    pub fn kill(&self) -> Outcome {
        persist(|| self.kill_once())
    }

    pub fn kill_once(&self) -> io::Result<Outcome> {
        if !self.cgroup.try_destroy() {
            return Ok(Outcome::Survivors(kill_each(&members(&self.cgroup)?)));
        }
        let mut left = stats(self.survivors.iter().map(|it| procfs::process::Process::new(it.pid)))?;
        left.retain(|process| self.survivors.contains(&Process::of(process)));
        // A cgroup is exact, whereas the session's id may have gone to a daemon whose first process has exited.
        if let Some(leader) = self.session.filter(|_| self.cgroup.directories.is_empty()) {
            let mut session = everyone()?;
            session.retain(|process| process.session == leader.pid);
            // An id is not reused while a session has it, so a new leader means that none of ours is left.
            if !session.iter().any(|it| it.pid == leader.pid && it.starttime != leader.start_time) {
                left.extend(session);
            }
        }
        let left = kill_each(&left);
        Ok(if left.is_empty() { Outcome::Gone } else { Outcome::Survivors(left) })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::cgroup::Controller;

    #[test]
    fn a_session_is_swept_only_where_there_is_no_cgroup() {
        let daemon =
            Command::new("setsid").args(["sh", "-c", "sleep 60 >&- 2>&- & echo $$"]).output().unwrap();
        let pid = String::from_utf8(daemon.stdout).unwrap().trim().parse().unwrap();
        let survives = |cgroup| {
            let session = Some(Process { pid, start_time: 0 });
            assert_eq!(Orphans { cgroup, session, ..Orphans::default() }.kill(), Outcome::Gone);
            everyone().unwrap().iter().any(|it| it.session == pid && is_alive(it))
        };
        let gone = tempfile::tempdir().unwrap().path().into();
        assert!(survives(Cgroup { is_v2: false, directories: [(Controller::Pids, gone)].into() }));
        assert!(!survives(Cgroup::default()));
    }

    #[test]
    fn processes_that_cannot_be_listed_are_not_taken_for_gone() {
        let mut rounds = vec![Ok(Outcome::Gone), Err(io::Error::other("no")), Err(io::Error::other("no"))];
        assert_eq!(persist(|| rounds.pop().unwrap()), Outcome::Gone);
        assert!(rounds.is_empty());
    }
}
