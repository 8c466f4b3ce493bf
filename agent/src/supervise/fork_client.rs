//! The agent's end of the process that executors are forked from.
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

/// Room for about 80 offers. An executor that finds none exits.
const OFFERS_BYTES: usize = 32 << 10;

pub struct ForkClient {
    program: fn() -> io::Result<PathBuf>,
    process: Mutex<Option<Process>>,
}

struct Process {
    socket: OwnedFd,
    /// Each message brings a socket, on which an executor that has finished waits a while for another task.
    offers: OwnedFd,
    child: Child,
}

impl ForkClient {
    /// The process is started when it is first needed, and again if it has died.
    pub fn new(program: fn() -> io::Result<PathBuf>) -> Self {
        Self { program, process: Mutex::default() }
    }

    /// If no executor comes of this after all, the files are closed, as they would be by its death.
    pub fn request(&self, dir: &TaskDir, orders: &File, launch: &File, is_plain: bool) -> io::Result<()> {
        let send = |socket: &OwnedFd| fd_message::send(socket, &dir.0, &[orders.as_fd(), launch.as_fd()]);
        let is_served_by = |process: &Process| {
            (is_plain && process.spares().any(|spare| send(&spare).is_ok())) || send(&process.socket).is_ok()
        };
        let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        if !process.as_ref().is_some_and(is_served_by) {
            send(&process.insert(self.start()?).socket)?;
        }
        Ok(())
    }

    fn start(&self) -> io::Result<Process> {
        let (socket, input) = fd_message::sockets(SocketFlags::empty())?;
        let (offers, output) = fd_message::sockets(SocketFlags::NONBLOCK)?;
        sockopt::set_socket_send_buffer_size(&output, OFFERS_BYTES)?;
        let nowhere = File::options().read(true).write(true).open("/dev/null")?;
        let mut command = Command::new((self.program)()?);
        command.arg0("muster").arg(SUBCOMMAND).env_clear().process_group(0);
        let child = command.stdin(input).stdout(output).stderr(nowhere).spawn()?;
        Ok(Process { socket, offers, child })
    }
}

impl Process {
    /// Some may have given up waiting.
    fn spares(&self) -> impl Iterator<Item = OwnedFd> {
        iter::from_fn(|| fd_message::receive(&self.offers).ok()??.1.pop())
    }
}

impl Drop for Process {
    /// It exits once it has served what was asked before.
    fn drop(&mut self) {
        if net::shutdown(&self.socket, net::Shutdown::Both).is_ok() {
            drop(self.child.wait());
        }
    }
}
