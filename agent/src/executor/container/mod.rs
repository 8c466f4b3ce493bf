//! Containers. The first process of each is a child of the executor that builds the container around
//! itself, starts the command, and stays as its init.
//!
//! The command is not the first process, because the kernel would shield it from its own signals.

mod confine;
mod host_tree;
mod mounts;
mod root;
mod seccomp;
mod users;

use std::{collections::BTreeMap, io::PipeWriter, process};

use nix::{
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal},
    unistd::{self, Pid},
};

use super::{
    init,
    spawn::{self, Pipes},
    sys,
};
use crate::{
    failure::{Doing, Failure},
    launch::{Container, Launch, User},
    task_dir::TaskDir,
};

/// Returns the id of the container's first process. When that is gone, so are all the others.
pub fn start(
    dir: &TaskDir,
    launch: &Launch,
    container: &Container,
    pipes: Pipes,
    exit: PipeWriter,
) -> Result<Pid, Failure> {
    unshare(CloneFlags::CLONE_NEWPID).doing("make a pid namespace")?;
    if let Some(first) = sys::fork().doing("start a process")? {
        return Ok(first);
    }
    let (user, home) = build(dir, launch, container, &pipes.output)
        .unwrap_or_else(|error| spawn::give_up(&pipes.failure, Err(error)));
    let mut env = BTreeMap::from([("HOME".into(), home), ("HOSTNAME".into(), container.hostname.clone())]);
    env.extend(launch.env.clone());
    match spawn::start_commands(launch, &env, Some(&user), pipes, || Ok(())) {
        Ok(main) => init::run(main, container.stop_signal.try_into().unwrap_or(Signal::SIGTERM), exit),
        Err(_) => process::exit(1),
    }
}

/// Returns the command's user, and its home.
fn build(
    dir: &TaskDir,
    launch: &Launch,
    container: &Container,
    output: &PipeWriter,
) -> Result<(User, String), Failure> {
    prctl::set_pdeathsig(Signal::SIGKILL).doing("tie the container to its executor")?;
    init::signals().thread_block().doing("block signals")?;
    spawn::leave_executor(launch, output)?;
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).doing("make namespaces")?;
    unistd::sethostname(&container.hostname).doing("set the host name")?;
    let user = root::build(dir, launch, container, || users::look_up(&container.user))?;
    confine::drop_privileges().doing("drop privileges")?;
    seccomp::install().doing("install the system call filter")?;
    Ok(user)
}
