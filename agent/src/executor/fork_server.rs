//! How an executor gets its task. It is forked from the fork server, which never reads a launch spec, or it is a
//! spare: one that is left over from an earlier task.
//!
//! Standard input is first a socket that brings the task, and then the task's control pipe. Standard output is the
//! socket on which spares announce themselves to the agent.

use std::{
    env,
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::prctl,
    unistd,
};
use rustix::net::{self, Shutdown, SocketFlags};

use super::{process::inherited, sys};
use crate::contract::{fd_message, task_dir::TaskDir};

const SPARE_FOR_MILLIS: u16 = 1000;

pub struct Request {
    pub dir: TaskDir,
    pub spec: File,
}

/// Returns in each new executor, with its task. In the fork server itself it returns `None`, once the agent is
/// gone.
pub fn fork_executors() -> io::Result<Option<Request>> {
    sys::close_all_but(&[])?;
    inherited::reset_umask();
    prctl::set_name(c"muster-nursery")?;
    sys::leave_no_zombies(true)?;
    while let Some((dir, files)) = fd_message::receive(io::stdin())? {
        if let Ok(files) = files.try_into()
            && let Ok(None) = sys::fork()
        {
            sys::leave_no_zombies(false)?;
            return accept(dir, files).map(Some);
        }
    }
    Ok(None)
}

/// Closes the last task's control pipe, which tells the agent that the task is over. Returns `None` if no other
/// task comes soon.
pub fn wait_as_spare() -> io::Result<Option<Request>> {
    env::set_current_dir("/")?;
    prctl::set_name(c"muster-spare")?;
    let (ours, theirs) = fd_message::sockets(SocketFlags::empty())?;
    // The agent has gone, or has enough spares.
    if fd_message::send(io::stdout(), Path::new("spare"), &[theirs.as_fd()]).is_err() {
        return Ok(None);
    }
    drop(theirs);
    unistd::dup2_stdin(ours)?;
    let socket = io::stdin();
    poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], SPARE_FOR_MILLIS)?;
    // From here on the agent's sending fails, so no task can come unseen.
    net::shutdown(&socket, Shutdown::Read)?;
    fd_message::receive(&socket)?
        .and_then(|(dir, files)| Some(accept(dir, files.try_into().ok()?)))
        .transpose()
}

/// For an executor that will take no other task. Whoever holds that socket can pose as a spare, and so read other
/// tasks' launch specs.
pub fn close_spares_socket() -> io::Result<()> {
    Ok(unistd::dup2_stdout(io::stderr())?)
}

fn accept(dir: PathBuf, [orders, spec]: [OwnedFd; 2]) -> io::Result<Request> {
    unistd::dup2_stdin(orders)?;
    prctl::set_name(c"muster-executor")?;
    Ok(Request { dir: TaskDir(dir), spec: spec.into() })
}
