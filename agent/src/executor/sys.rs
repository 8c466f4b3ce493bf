//! The system calls that have no safe wrapper.

#![allow(unsafe_code, reason = "each use says why it is sound")]

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::{
    errno::Errno,
    libc,
    sys::signal::{SigHandler, SigSet, Signal, signal},
    unistd::{self, ForkResult, Pid},
};

/// Returns the child's id in the parent, and `None` in the child.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: an executor never starts a thread, so the child inherits no lock that is held.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// Ignored and blocked signals would outlast exec, and Rust ignores SIGPIPE.
pub fn reset_signals() -> nix::Result<()> {
    for ignorable in [Signal::SIGPIPE, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
        // SAFETY: the default action runs none of this program's code.
        unsafe { signal(ignorable, SigHandler::SigDfl) }?;
    }
    SigSet::empty().thread_set_mask()
}

/// While this is on, the kernel reaps children itself, and nobody can learn how they ended.
pub fn leave_no_zombies(on: bool) -> nix::Result<()> {
    // SAFETY: neither action runs any of this program's code.
    unsafe { signal(Signal::SIGCHLD, if on { SigHandler::SigIgn } else { SigHandler::SigDfl }) }.map(drop)
}

/// Whatever the agent inherited must not reach a task. Kernels before 5.9 lack the call, and run no containers.
pub fn close_inherited_files() {
    // SAFETY: this is the first thing that the nursery does, so nothing owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Adds nosuid, nodev and perhaps read-only to every mount in a tree. Kernels before 5.12 lack the call.
pub fn restrict_mounts(tree: BorrowedFd, read_only: bool) -> nix::Result<()> {
    let writing = if read_only { libc::MOUNT_ATTR_RDONLY } else { 0 };
    let attr_set = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV | writing;
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the kernel only reads the path and `change`, which outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    Errno::result(result).map(drop)
}
