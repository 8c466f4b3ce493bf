//! Builds a container's file system, in its own mount namespace, so that no mount outlives it.
//!
//! An image's links can point anywhere. So what comes from the host is picked up first, and nothing in the
//! image is touched until it is the root directory. /proc comes last, since its links lead out again.

use std::{
    env,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    io::{self, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::stat::{Mode, SFlag, makedev, mknod, umask},
    unistd::pivot_root,
};

use super::{
    host_tree::HostTree,
    mounts::{self, DATA_ONLY, INERT, mount_new, pick_up, restrict},
};
use crate::{
    failure::{Doing, Failure},
    images::overlay,
    launch::{Container, Content, Launch},
    task_dir::TaskDir,
};

const NOTHING: Option<&str> = None;

const DEVICES: [(&str, u64, u64); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// These would let root change the host.
const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];
/// These tell too much about it.
const HIDDEN: [&str; 10] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/sys/firmware",
    "/sys/devices/virtual/powercap",
];

/// `inspect` is called once the files are in place, while no path can lead out of them.
pub fn build<T>(
    dir: &TaskDir,
    launch: &Launch,
    container: &Container,
    inspect: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    umask(Mode::from_bits_truncate(0o022));
    overlay::keep_mounts_private().doing("make the container's mounts private")?;
    let host_trees = container.mounts.values().map(|content| match content {
        Content::Host { path, read_only } => {
            HostTree::pick_up(path, *read_only, &container.allowed_host_paths).map(Some)
        }
        Content::Files(_) => Ok(None),
    });
    let host_trees = host_trees.collect::<Result<Vec<_>, _>>()?;
    let cgroups = cgroup_trees(launch).doing("pick up the task's cgroup")?;
    let devices = container
        .devices
        .iter()
        .map(|path| Ok((path, fs::metadata(path).doing(&format!("find {}", path.display()))?)));
    let devices = devices.collect::<Result<Vec<_>, Failure>>()?;
    let network_files = network_files(container);

    enter(dir, container).doing("mount the image")?;
    make_devices(&devices).doing("fill /dev")?;
    for (path, content) in network_files {
        replace_file(Path::new(path), &content).doing_as_asked(&format!("write {path}"))?;
    }
    for ((target, content), tree) in container.mounts.iter().zip(host_trees) {
        attach(target, content, tree).doing_as_asked(&format!("mount {}", target.display()))?;
    }
    for path in launch.working_dir.iter().chain(&container.volumes) {
        fs::create_dir_all(path).doing_as_asked(&format!("make {path:?}"))?;
    }
    // Only now, since one mount can lie within another.
    for (target, _) in container.mounts.iter().filter(|(_, content)| matches!(content, Content::Files(_))) {
        restrict(target, DATA_ONLY | MsFlags::MS_RDONLY)
            .doing_as_asked(&format!("mount {}", target.display()))?;
    }
    let found = inspect()?;
    mount_kernel_views(cgroups).doing("mount /proc and /sys")?;
    Ok(found)
}

/// Runtimes such as Java's size themselves by these. Each has its place beneath /sys/fs/cgroup.
fn cgroup_trees(launch: &Launch) -> io::Result<Vec<(&'static str, OwnedFd)>> {
    let cgroup = &launch.cgroup;
    let distinct = cgroup.directories.iter().take(if cgroup.is_v2 { 1 } else { usize::MAX });
    distinct
        .map(|(controller, path)| Ok((if cgroup.is_v2 { "" } else { controller.name() }, pick_up(path)?)))
        .collect()
}

/// The network is the host's, so its name resolution is too.
fn network_files(Container { hostname, ip, .. }: &Container) -> [(&'static str, Vec<u8>); 3] {
    let hosts = fs::read("/etc/hosts").unwrap_or_else(|_| b"127.0.0.1 localhost".into());
    [
        ("/etc/resolv.conf", fs::read("/etc/resolv.conf").unwrap_or_default()),
        ("/etc/hosts", [hosts, format!("\n{ip} {hostname}\n").into()].concat()),
        ("/etc/hostname", format!("{hostname}\n").into()),
    ]
}

fn enter(dir: &TaskDir, container: &Container) -> io::Result<()> {
    // The host's users must not reach what a container's root writes, which can be setuid.
    DirBuilder::new().mode(0o700).create(dir.scratch())?;
    let root = overlay::mount(&container.layers_dir, &container.layers, &dir.scratch())?;
    env::set_current_dir(root)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    env::set_current_dir("/")?;
    // As links, these could make a mount land in one place and the mounts that restrict it in another.
    for path in ["/dev", "/proc", "/sys"] {
        if !fs::symlink_metadata(path).is_ok_and(|it| it.is_dir()) {
            drop(fs::remove_file(path));
            fs::create_dir(path)?;
        }
    }
    Ok(())
}

fn put_down(tree: OwnedFd, target: &Path, flags: MsFlags) -> io::Result<()> {
    mounts::put_down(tree, target)?;
    restrict(target, flags)
}

fn make_devices(assigned: &[(&PathBuf, Metadata)]) -> io::Result<()> {
    mount_new("tmpfs", "/dev", MsFlags::MS_NOSUID, "mode=755,size=64m")?;
    let usual = DEVICES
        .map(|(name, major, minor)| (Path::new("/dev").join(name), SFlag::S_IFCHR, makedev(major, minor)));
    let assigned = assigned
        .iter()
        .map(|(path, it)| (path.into(), SFlag::from_bits_truncate(it.mode()) & SFlag::S_IFMT, it.rdev()));
    for (path, kind, number) in usual.into_iter().chain(assigned).filter(|(path, ..)| !path.exists()) {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        mknod(&path, kind, Mode::empty(), number)?;
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
    }
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, Path::new("/dev").join(name)))?;
    mount_new(
        "devpts",
        "/dev/pts",
        MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC,
        "newinstance,ptmxmode=0666,mode=0620",
    )?;
    // What is put here counts toward the task's memory, so it needs no small size of its own.
    mount_new("tmpfs", "/dev/shm", DATA_ONLY, "mode=1777")?;
    mount_new("mqueue", "/dev/mqueue", INERT, "")
}

fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    drop(fs::remove_file(path));
    File::create_new(path)?.write_all(content)
}

fn attach(target: &Path, content: &Content, tree: Option<HostTree>) -> io::Result<()> {
    match (content, tree) {
        (Content::Files(_), _) if target.is_file() => {
            Err(io::Error::other("the image has a file there, and keys are mounted as a directory of files"))
        }
        (Content::Files(files), _) => {
            mount_new("tmpfs", target, DATA_ONLY, "mode=755")?;
            // A key can be a script.
            let create =
                |name| File::options().write(true).create_new(true).mode(0o555).open(target.join(name));
            files.iter().try_for_each(|(name, bytes)| create(name)?.write_all(&bytes.0))
        }
        (Content::Host { .. }, Some(tree)) => {
            match tree.is_directory()? {
                _ if target.exists() => {}
                true => fs::create_dir_all(target)?,
                false => replace_file(target, b"")?,
            }
            tree.put_down(target)
        }
        (Content::Host { .. }, None) => Err(io::ErrorKind::NotFound.into()),
    }
}

fn mount_kernel_views(cgroups: Vec<(&str, OwnedFd)>) -> io::Result<()> {
    let sealed = INERT | MsFlags::MS_RDONLY;
    mount_new("proc", "/proc", INERT, "")?;
    mount_new("sysfs", "/sys", sealed, "")?;
    if !cgroups.is_empty() {
        mount_new("tmpfs", "/sys/fs/cgroup", INERT, "mode=755,size=4k")?;
    }
    for (name, tree) in cgroups {
        let target = Path::new("/sys/fs/cgroup").join(name);
        fs::create_dir_all(&target)?;
        put_down(tree, &target, sealed)?;
    }
    for path in READ_ONLY.map(Path::new).into_iter().filter(|path| path.exists()) {
        put_down(pick_up(path)?, path, sealed)?;
    }
    for path in HIDDEN.map(Path::new).into_iter().filter(|path| path.exists()) {
        match path.is_dir() {
            true => mount_new("tmpfs", path, sealed, "size=4k")?,
            false => mount(Some("/dev/null"), path, NOTHING, MsFlags::MS_BIND, NOTHING)?,
        }
    }
    Ok(())
}
