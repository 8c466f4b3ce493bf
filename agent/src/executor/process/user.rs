//! Makes this process another user's.

use nix::unistd::{self, Gid, Uid};

use crate::contract::launch_spec::User;

pub fn join_groups(user: &User) -> nix::Result<()> {
    let gid = Gid::from_raw(user.gid);
    unistd::setgroups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    unistd::setresgid(gid, gid, gid)
}

pub fn become_user(user: &User) -> nix::Result<()> {
    let uid = Uid::from_raw(user.uid);
    join_groups(user)?;
    unistd::setresuid(uid, uid, uid)
}
