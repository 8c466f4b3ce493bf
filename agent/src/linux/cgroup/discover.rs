//! Finds the cgroup beneath which tasks' are made: the one that is given, or else the agent's own.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};
use procfs::{
    ProcResult,
    process::{MountInfo, Process},
};

use super::{Cgroup, Controller, write};

/// On v2, a cgroup that shares out its controllers may hold no process, so the agent moves down into this.
const LEAF: &str = "muster-agent";

/// The cgroup has only the controllers that this process may use.
pub fn parent(given: Option<&str>) -> Cgroup {
    find(given).unwrap_or_else(|error| {
        tracing::warn!("cannot find this process's cgroups: {error}");
        Cgroup::default()
    })
}

fn find(given: Option<&str>) -> ProcResult<Cgroup> {
    let me = Process::myself()?;
    let own_cgroups = me.cgroups()?.0;
    let mounts = me.mountinfo()?.0;
    let locate = |path: &str, is_wanted: &dyn Fn(&MountInfo) -> bool| {
        let path = given.unwrap_or(path);
        let mut wanted = mounts.iter().filter(|mount| is_wanted(mount));
        wanted.find_map(|mount| Some(mount.mount_point.join(Path::new(path).strip_prefix(&mount.root).ok()?)))
    };
    let on_v1 = Controller::ALL.into_iter().filter_map(|controller| {
        let name = controller.name();
        let own = own_cgroups.iter().find(|it| it.controllers.iter().any(|it| it == name))?;
        let has_it = |mount: &MountInfo| mount.fs_type == "cgroup" && mount.super_options.contains_key(name);
        Some((controller, locate(&own.pathname, &has_it)?))
    });
    let mut cgroup = Cgroup { is_v2: false, directories: on_v1.collect() };
    if cgroup.directories.is_empty()
        && let Some(own) = own_cgroups.iter().find(|it| it.hierarchy == 0)
        && let Some(directory) = locate(&own.pathname, &|mount| mount.fs_type == "cgroup2")
    {
        let vacated = if given.is_some() { Ok(directory) } else { move_into_leaf(directory) };
        cgroup = vacated.map(enable_controllers).unwrap_or_else(|error| {
            tracing::debug!("cannot make cgroups beneath this process's own: {error}");
            Cgroup::default()
        });
    }
    cgroup.directories.retain(|_, directory| access(directory.as_path(), AccessFlags::W_OK).is_ok());
    Ok(cgroup)
}

fn move_into_leaf(mut directory: PathBuf) -> io::Result<PathBuf> {
    let is_root_cgroup = !directory.join("cgroup.type").exists();
    if directory.ends_with(LEAF) {
        directory.pop();
    } else if !is_root_cgroup {
        if fs::read_to_string(directory.join("cgroup.procs"))?.lines().count() > 1 {
            return Err(io::Error::other("other processes are in it"));
        }
        fs::create_dir_all(directory.join(LEAF))?;
        write(&directory.join(LEAF).join("cgroup.procs"), 0)?;
    }
    Ok(directory)
}

fn enable_controllers(directory: PathBuf) -> Cgroup {
    let enable =
        |it: &Controller| write(&directory.join("cgroup.subtree_control"), format!("+{}", it.name())).is_ok();
    let enabled = Controller::ALL.into_iter().filter(enable);
    Cgroup { is_v2: true, directories: enabled.map(|controller| (controller, directory.clone())).collect() }
}
