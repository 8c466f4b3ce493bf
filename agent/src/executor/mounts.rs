//! The steps that a task's mounts are made of.

use std::{fs, io, os::fd::OwnedFd, path::Path};

use nix::mount::{MsFlags, mount};
use rustix::{
    fs::CWD,
    mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree},
};

pub const DATA_ONLY: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
pub const INERT: MsFlags = DATA_ONLY.union(MsFlags::MS_NOEXEC);
pub const SEALED: MsFlags = INERT.union(MsFlags::MS_RDONLY);

const NOTHING: Option<&str> = None;
const COPY: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC);

/// A copy of a part of one mount, attached nowhere.
pub fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    Ok(open_tree(CWD, path, COPY)?)
}

/// A copy of a tree with every mount beneath it, attached nowhere.
pub fn clone_tree_recursively(path: &Path) -> io::Result<OwnedFd> {
    Ok(open_tree(CWD, path, COPY | OpenTreeFlags::AT_RECURSIVE)?)
}

pub fn attach(tree: OwnedFd, target: &Path) -> io::Result<()> {
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(tree, "", CWD, target, how)?)
}

pub fn attach_sealed(tree: OwnedFd, target: &Path) -> io::Result<()> {
    attach(tree, target)?;
    restrict(target, SEALED)
}

pub fn mount_new(kind: &str, target: impl AsRef<Path>, flags: MsFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(&target)?;
    Ok(mount(Some(kind), target.as_ref(), Some(kind), flags, Some(options))?)
}

/// Replaces the flags of one mount.
pub fn restrict(target: &Path, flags: MsFlags) -> io::Result<()> {
    Ok(mount(NOTHING, target, NOTHING, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | flags, NOTHING)?)
}
