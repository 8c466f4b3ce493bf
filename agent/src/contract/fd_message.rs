//! A path and up to two open files, as one message between the agent's processes.

use std::{
    ffi::OsStr,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use nix::libc::PATH_MAX;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

const SPACE: usize = rustix::cmsg_space!(ScmRights(2));

pub fn sockets(flags: SocketFlags) -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags | SocketFlags::CLOEXEC, None)?)
}

pub fn send(socket: impl AsFd, path: &Path, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(files));
    net::sendmsg(socket, &[IoSlice::new(path.as_os_str().as_bytes())], &mut attached, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Returns `None` once the other end has been closed.
pub fn receive(socket: impl AsFd) -> io::Result<Option<(PathBuf, Vec<OwnedFd>)>> {
    let mut path = [0; PATH_MAX as usize];
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let length =
        net::recvmsg(socket, &mut [IoSliceMut::new(&mut path)], &mut attached, RecvFlags::CMSG_CLOEXEC)?
            .bytes;
    let files = match attached.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(files)) => files.collect(),
        _ => Vec::new(),
    };
    Ok((length > 0).then(|| (OsStr::from_bytes(&path[..length]).into(), files)))
}
