//! Kills what is left of a task that has no executor any more.

use std::{collections::BTreeSet, io};

use crate::linux::{
    cgroup::Cgroup,
    processes::{Outcome, Process, in_cgroup, kill_each, list_all, persist, stats},
};

/// The ways in which the task's processes can still be found.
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
            return Ok(Outcome::Survivors(kill_each(&in_cgroup(&self.cgroup)?)));
        }
        let mut left = stats(self.survivors.iter().map(|it| procfs::process::Process::new(it.pid)))?;
        left.retain(|process| self.survivors.contains(&Process::of(process)));
        // The session is used only without a cgroup, since its id may have gone to a daemon whose first process has
        // exited.
        if let Some(leader) = self.session.filter(|_| self.cgroup.directories.is_empty()) {
            let mut session = list_all()?;
            session.retain(|process| process.session == leader.pid);
            // A pid is not reused while a session has it as its id. So a new leader means that none of the task's
            // processes is left.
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
    use crate::linux::{cgroup::Controller, processes::is_alive};

    #[test]
    fn a_session_is_swept_only_where_there_is_no_cgroup() {
        let daemon =
            Command::new("setsid").args(["sh", "-c", "sleep 60 >&- 2>&- & echo $$"]).output().unwrap();
        let pid = String::from_utf8(daemon.stdout).unwrap().trim().parse().unwrap();
        let survives = |cgroup| {
            let session = Some(Process { pid, start_time: 0 });
            assert_eq!(Orphans { cgroup, session, ..Orphans::default() }.kill(), Outcome::Gone);
            list_all().unwrap().iter().any(|it| it.session == pid && is_alive(it))
        };
        let gone = tempfile::tempdir().unwrap().path().into();
        assert!(survives(Cgroup { is_v2: false, directories: [(Controller::Pids, gone)].into() }));
        assert!(!survives(Cgroup::default()));
    }
}
