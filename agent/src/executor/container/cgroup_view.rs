//! A container's view of its cgroups, by which runtimes such as Java's size themselves.

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::Path,
};

use procfs::process::Process;

use crate::{
    executor::mounts::{self, INERT, SEALED},
    linux::cgroup::Cgroup,
};

const ROOT: &str = "/sys/fs/cgroup";

/// On v1, Java heeds no limit unless it also finds these, in which tasks have no cgroups of their own.
const ALSO_SHOWN: [&str; 2] = ["cpuacct", "cpuset"];

pub enum View {
    Nothing,
    V2(OwnedFd),
    /// The controllers of each hierarchy, and the task's cgroup in it.
    V1(Vec<(Vec<String>, Option<OwnedFd>)>),
}

impl View {
    /// This has to be called while the host's files are still in reach.
    pub fn clone_tree(cgroup: &Cgroup) -> io::Result<Self> {
        let Some(first) = cgroup.directories.values().next() else { return Ok(Self::Nothing) };
        if cgroup.is_v2 {
            return mounts::clone_tree(first).map(Self::V2);
        }
        let mut shown = Vec::new();
        for hierarchy in Process::myself().and_then(|me| me.cgroups()).map_err(io::Error::other)?.0 {
            let has = |name: &str| hierarchy.controllers.iter().any(|it| it == name);
            let own = cgroup.directories.iter().find(|(controller, _)| has(controller.name()));
            if own.is_some() || ALSO_SHOWN.into_iter().any(has) {
                shown.push((
                    hierarchy.controllers,
                    own.map(|(_, path)| mounts::clone_tree(path)).transpose()?,
                ));
            }
        }
        Ok(Self::V1(shown))
    }

    pub fn attach(self) -> io::Result<()> {
        let root = Path::new(ROOT);
        let hierarchies = match self {
            Self::Nothing => return Ok(()),
            Self::V2(tree) => return mounts::attach_sealed(tree, root),
            Self::V1(hierarchies) => hierarchies,
        };
        mounts::mount_new("tmpfs", root, INERT, "mode=755,size=4k")?;
        for (controllers, own) in hierarchies {
            let name = controllers.join(",");
            let target = root.join(&name);
            fs::create_dir(&target)?;
            match own {
                Some(tree) => mounts::attach_sealed(tree, &target)?,
                // Most programs do without, so a refusal need not stop the container.
                None => drop(mounts::mount_new("cgroup", &target, SEALED, &name)),
            }
            let mut aliases = controllers.iter().filter(|it| **it != name);
            aliases.try_for_each(|alias| symlink(&name, root.join(alias)))?;
        }
        mounts::restrict(root, SEALED)
    }
}
