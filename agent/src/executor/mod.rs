//! The process that supervises one task at a time. It has one thread, and outlives the agent.

mod command;
mod container;
mod fork_server;
mod home;
mod mounts;
mod process;
mod spawn;
mod sys;
mod watch;

use std::io::{self, BufReader};

use nix::{sys::prctl, unistd};
use protocol::link::End;

use self::process::{exit, tree};
pub use crate::contract::SUBCOMMAND;
use crate::{
    contract::{
        failure::{Doing, Failure},
        home_dir,
        journal::{self, Claim, Line},
        launch_spec::LaunchSpec,
        task_dir::TaskDir,
    },
    linux::{cgroup::OomWatch, clock},
};

/// Forks an executor for each request on standard input.
///
/// An error leaves the journal without an ending, which the agent reports as the infrastructure's fault.
pub fn run() -> io::Result<()> {
    let Some(mut request) = fork_server::await_birth()? else { return Ok(()) };
    // A session of its own keeps the terminal's signals away, and lets the agent find what it leaves.
    let pid = unistd::setsid()?.as_raw();
    // Whatever the task orphans becomes a child of this process, so nothing can slip away.
    prctl::set_child_subreaper(true)?;
    let start_time =
        procfs::process::Process::myself().and_then(|me| me.stat()).map_err(io::Error::other)?.starttime;
    loop {
        let launch: LaunchSpec = serde_json::from_reader(BufReader::new(request.launch))?;
        let claim = Claim { boot_id: launch.boot_id, pid, start_time, cgroup: launch.cgroup.clone() };
        if !launch.is_plain() {
            fork_server::renounce_others()?;
            return serve(&request.dir, &launch, claim);
        }
        serve(&request.dir, &launch, claim)?;
        // What could not be killed must not be taken for the next task's.
        if exit::reap_all() {
            return Ok(());
        }
        let Some(next) = fork_server::await_another()? else { return Ok(()) };
        request = next;
    }
}

fn serve(dir: &TaskDir, launch: &LaunchSpec, claim: Claim) -> io::Result<()> {
    let mut journal = journal::Writer::create(dir)?;
    journal.write(&Line::Claimed(claim))?;
    let end = match see_through(dir, launch, &mut journal) {
        Ok(end) => end,
        Err(failure) => {
            watch::note_survivors(tree::kill_descendants(&launch.cgroup), &mut journal)?;
            failure.into()
        }
    };
    home_dir::tidy(dir);
    journal.write(&Line::Ended(end))
}

fn see_through(dir: &TaskDir, launch: &LaunchSpec, journal: &mut journal::Writer) -> Result<End, Failure> {
    if launch.fence_at.is_some_and(|at| at <= clock::since_boot()) {
        return Err(watch::fenced());
    }
    launch.cgroup.create(launch.limits).doing("make the task's cgroup")?;
    let oom = OomWatch::start(&launch.cgroup, launch.limits.memory).doing("watch the task's memory")?;
    // A limit can be too low even to start under.
    let started =
        spawn::start(dir, launch).map_err(|failure| oom.check().map_or(failure, watch::out_of_memory))?;
    watch::to_the_end(dir, launch, started, &oom, journal).doing("watch the task")
}
