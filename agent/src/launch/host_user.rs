//! Who a process on the host runs as.

use std::{collections::BTreeSet, ffi::CString};

use crds::Ending;
use nix::unistd::{self, Gid, Group, Uid};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// The kernel's overflow id, which is `nobody` on nearly every system.
const NOBODY: u32 = 65534;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl User {
    /// By name or number. A number that the host does not know is a user with a group of its own.
    pub fn on_host(name: &str) -> Option<Self> {
        let number = name.parse().ok().filter(|uid| *uid != u32::MAX);
        let known = number
            .map_or_else(|| unistd::User::from_name(name), |uid| unistd::User::from_uid(Uid::from_raw(uid)));
        let Some(known) = known.ok().flatten() else {
            return number.map(|uid| Self { uid, gid: uid, groups: Vec::new() });
        };
        let groups = unistd::getgrouplist(&CString::new(known.name).ok()?, known.gid).ok()?;
        Some(Self {
            uid: known.uid.as_raw(),
            gid: known.gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
        })
    }
}

pub struct HostUsers {
    /// `None` for the agent's own.
    default: Option<User>,
    /// Each as the operator named it, and its id.
    allowed: Vec<(String, u32)>,
}

impl HostUsers {
    pub fn new(keep_root: bool, mut allowed: Vec<(String, u32)>) -> Self {
        let nobody = || {
            let (uid, gid) = User::on_host("nobody").map_or((NOBODY, NOBODY), |user| (user.uid, user.gid));
            User { uid, gid, groups: Vec::new() }
        };
        let me = Uid::effective();
        let default = (me.is_root() && !keep_root).then(nobody);
        let usual = default.as_ref().map_or(me.as_raw(), |user| user.uid);
        // Only root can become another user.
        allowed.retain(|_| me.is_root());
        allowed.push((usual.to_string(), usual));
        Self { default, allowed }
    }

    /// Every user that a process may run as, by name and by number.
    pub fn names(&self) -> Vec<String> {
        let spellings = |(given, uid): &(String, u32)| {
            let account = unistd::User::from_uid(Uid::from_raw(*uid)).ok().flatten();
            [given.clone(), uid.to_string()].into_iter().chain(account.map(|it| it.name))
        };
        self.allowed.iter().flat_map(spellings).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `wanted` is `USER` or `USER:GROUP`. `None` is returned for the agent's own user.
    pub fn choose(&self, wanted: Option<&str>) -> Result<Option<User>, Failure> {
        let Some(wanted) = wanted else { return Ok(self.default.clone()) };
        let (name, group) =
            wanted.split_once(':').map_or((wanted, None), |(name, group)| (name, Some(group)));
        let is_root = Uid::effective().is_root();
        let needs_root = format!("running as {wanted} needs root, which is lacking");
        let is_allowed = |user: &User| self.allowed.iter().any(|(_, uid)| *uid == user.uid);
        let Some(mut user) = User::on_host(name).filter(is_allowed) else {
            let needs_flag =
                format!("a process of user {name} needs `--allow-user {name}`, which is not set");
            return Err(Failure::new(Ending::Declined, if is_root { needs_flag } else { needs_root }));
        };
        if let Some(group) = group {
            let gid = group.parse().ok().or_else(|| Some(Group::from_name(group).ok()??.gid.as_raw()));
            user.gid = (gid.filter(|gid| *gid == user.gid || user.groups.contains(gid)))
                .ok_or_else(|| Failure::invalid(format!("user {name} is not in the group {group}")))?;
        }
        if is_root {
            Ok(Some(user))
        } else if group.is_none() || user.gid == Gid::effective().as_raw() {
            Ok(None)
        } else {
            Err(Failure::invalid(needs_root))
        }
    }
}
