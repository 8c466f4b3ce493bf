//! The agent's end of the fork server, which is the process that executors are forked from.
//!
//! Starting the binary anew for each task would take longer than a short task does, and would give every
//! executor its own copy of the pages that the loader writes to.

use std::{
    fs::File,
    io, iter,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command},
    sync::{Mutex, PoisonError},
};

use rustix::net::{self, SocketFlags, sockopt};

use crate::contract::{SUBCOMMAND, fd_message, task_dir::TaskDir};

/// Enough for about 80 spare executors to announce themselves. One that finds the buffer full exits.
const SPARES_BUFFER_BYTES: usize = 32 << 10;

pub struct ForkClient {
    program: fn() -> io::Result<PathBuf>,
    process: Mutex<Option<ForkServer>>,
}

struct ForkServer {
    socket: OwnedFd,
    /// Each message brings a socket, on which a spare executor waits a while for another task.
    spares: OwnedFd,
    child: Child,
}

impl ForkClient {
    /// The fork server is started when it is first needed, and again if it has died.
    pub fn new(program: fn() -> io::Result<PathBuf>) -> Self {
        Self { program, process: Mutex::default() }
    }

    /// Hands a task to a spare executor, or has one forked. If that fails later, the files are closed, so the agent
    /// sees the same as when an executor dies.
    pub fn request(
        &self,
        dir: &TaskDir,
        orders: &File,
        spec: &File,
        can_share_executor: bool,
    ) -> io::Result<()> {
        let send = |socket: &OwnedFd| fd_message::send(socket, &dir.0, &[orders.as_fd(), spec.as_fd()]);
        let is_served_by = |process: &ForkServer| {
            (can_share_executor && process.spares().any(|spare| send(&spare).is_ok()))
                || send(&process.socket).is_ok()
        };
        let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        if !process.as_ref().is_some_and(is_served_by) {
            send(&process.insert(self.start()?).socket)?;
        }
        Ok(())
    }

    fn start(&self) -> io::Result<ForkServer> {
        let (socket, input) = fd_message::sockets(SocketFlags::empty())?;
        let (spares, output) = fd_message::sockets(SocketFlags::NONBLOCK)?;
        sockopt::set_socket_send_buffer_size(&output, SPARES_BUFFER_BYTES)?;
        let nowhere = File::options().read(true).write(true).open("/dev/null")?;
        let mut command = Command::new((self.program)()?);
        command.arg0("muster").arg(SUBCOMMAND).env_clear().process_group(0);
        let child = command.stdin(input).stdout(output).stderr(nowhere).spawn()?;
        Ok(ForkServer { socket, spares, child })
    }
}

impl ForkServer {
    /// The sockets of the spare executors, some of which may have given up waiting.
    fn spares(&self) -> impl Iterator<Item = OwnedFd> {
        iter::from_fn(|| fd_message::receive(&self.spares).ok()??.1.pop())
    }
}

impl Drop for ForkServer {
    /// The fork server exits once it has served the requests that were sent before.
    fn drop(&mut self) {
        if net::shutdown(&self.socket, net::Shutdown::Both).is_ok() {
            drop(self.child.wait());
        }
    }
}
