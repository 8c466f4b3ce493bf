//! The system calls that have no safe wrapper.

#![allow(unsafe_code, reason = "each use says why it is sound")]

use std::{
    fs, io,
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    ptr,
};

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

/// Ignored and blocked signals would outlast exec. The C library's call refuses those that it uses itself.
pub fn reset_signals() -> nix::Result<()> {
    // On every architecture, an action of all zeroes is the default one.
    let default = [0u64; 4];
    for number in 1..=u64::BITS {
        // SAFETY: the kernel only reads `default`, and the default action runs none of this program's code.
        // It refuses SIGKILL and SIGSTOP, which need no resetting.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, number, &default, ptr::null::<u8>(), size_of::<u64>())
        };
    }
    SigSet::empty().thread_set_mask()
}

/// Asks for the ordinary share of the cpus and the disks.
pub fn reset_scheduling() {
    const OF_PROCESS: i32 = 1;
    let priority = 0;
    // SAFETY: the kernel only reads `priority`, which is all that its `sched_param` has.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_OTHER, &priority) };
    // SAFETY: it takes only numbers.
    unsafe { libc::syscall(libc::SYS_ioprio_set, OF_PROCESS, 0, 0) };
}

/// Undoes `setarch`, which can also turn off the randomizing of addresses.
pub fn reset_personality() {
    // SAFETY: it takes only a number.
    unsafe { libc::personality(0) };
}

/// Whoever has a session keyring can use the keys in it, whatever their owner.
pub fn leave_session_keyring() {
    // SAFETY: with no name, the kernel reads no memory and makes a new keyring.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, ptr::null::<u8>()) };
}

/// While this is on, the kernel reaps children itself, and nobody can learn how they ended.
pub fn leave_no_zombies(on: bool) -> nix::Result<()> {
    // SAFETY: neither action runs any of this program's code.
    unsafe { signal(Signal::SIGCHLD, if on { SigHandler::SigIgn } else { SigHandler::SigDfl }) }.map(drop)
}

/// Closes every descriptor above 2 but these. It is for the start of a process that never returns to
/// the owners of the others.
pub fn close_all_but(kept: &[BorrowedFd]) -> io::Result<()> {
    let mut open = Vec::new();
    for entry in fs::read_dir("/proc/self/fd")? {
        open.extend(entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok()));
    }
    for number in open.into_iter().filter(|it| *it > 2 && !kept.iter().any(|kept| kept.as_raw_fd() == *it)) {
        // SAFETY: nothing uses it again, as said above. The listing's own is closed already, and is refused.
        unsafe { libc::close(number) };
    }
    Ok(())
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
