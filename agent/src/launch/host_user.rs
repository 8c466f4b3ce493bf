//! Who a process on the host runs as.

use std::{collections::BTreeSet, ffi::CString, fs, io, os::unix::fs::MetadataExt, path::Path};

use crds::Ending;
use nix::{
    errno::Errno,
    unistd::{self, AccessFlags, Gid, Group, Uid},
};

use crate::contract::{
    failure::{Doing, Failure},
    launch_spec::User,
};

/// The kernel's overflow id, which is `nobody` on nearly every system.
const NOBODY: u32 = 65534;

#[derive(Clone)]
pub struct Account {
    pub user: User,
    /// The number, if the host has no name for it.
    pub name: String,
    /// The home directory, if the user owns it. Those of `nobody` and of daemons are absent or shared.
    pub home: Option<String>,
}

impl Account {
    /// By name or number. A number that the host does not know is a user with a group of its own.
    pub fn find(name: &str) -> io::Result<Option<Self>> {
        let number = name.parse().ok().filter(|uid| *uid != u32::MAX);
        let known = number
            .map_or_else(|| unistd::User::from_name(name), |uid| unistd::User::from_uid(Uid::from_raw(uid)));
        let Some(known) = found(known)? else { return Ok(number.map(Self::unknown)) };
        let groups = unistd::getgrouplist(&CString::new(&*known.name)?, known.gid)?;
        let uid = known.uid.as_raw();
        let gid = known.gid.as_raw();
        Ok(Some(Self {
            user: User { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect() },
            name: known.name,
            home: known.dir.to_str().filter(|_| is_own(&known.dir, uid)).map(Into::into),
        }))
    }

    fn unknown(uid: u32) -> Self {
        Self { user: User { uid, gid: uid, groups: Vec::new() }, name: uid.to_string(), home: None }
    }
}

/// Some sources of names say "none" with one of these errors.
fn found<T>(answer: nix::Result<Option<T>>) -> nix::Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EBADF | Errno::EPERM) => Ok(None),
        other => other,
    }
}

fn is_own(directory: &Path, uid: u32) -> bool {
    fs::metadata(directory).is_ok_and(|it| it.is_dir() && it.uid() == uid)
        && unistd::access(directory, AccessFlags::W_OK) != Err(Errno::EROFS)
}

pub struct HostUsers {
    default: Account,
    /// Whether the default is the agent's own user, whose rights a task then keeps as they are.
    is_default_own: bool,
    /// The users that a task may ask for, each with the name that the operator gave.
    allowed: Vec<(String, Account)>,
}

impl HostUsers {
    pub fn new(keep_root: bool, mut allowed: Vec<(String, Account)>) -> io::Result<Self> {
        let me = Uid::effective();
        let is_default_own = keep_root || !me.is_root();
        let name = if is_default_own { me.to_string() } else { "nobody".into() };
        let mut default = Account::find(&name)?.unwrap_or_else(|| Account::unknown(NOBODY));
        default.user.groups.clear();
        // Only root can become another user.
        allowed.retain(|_| me.is_root());
        allowed.push((default.name.clone(), default.clone()));
        Ok(Self { default, is_default_own, allowed })
    }

    /// Every user that a process may run as, by name and by number.
    pub fn names(&self) -> Vec<String> {
        let spellings =
            |(given, it): &(String, Account)| [given.clone(), it.name.clone(), it.user.uid.to_string()];
        self.allowed.iter().flat_map(spellings).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `wanted` is `USER` or `USER:GROUP`. Also returns whether the task has to change to that user.
    pub fn choose(&self, wanted: Option<&str>) -> Result<(Account, bool), Failure> {
        let Some(wanted) = wanted else { return Ok((self.default.clone(), !self.is_default_own)) };
        let (name, group) =
            wanted.split_once(':').map_or((wanted, None), |(name, group)| (name, Some(group)));
        let is_root = Uid::effective().is_root();
        let needs_root = format!("running as {wanted} needs root, which is lacking");
        let is_allowed = |it: &Account| self.allowed.iter().any(|(_, other)| other.user.uid == it.user.uid);
        let Some(mut account) = Account::find(name).doing("look up the task's user")?.filter(is_allowed)
        else {
            let needs_flag =
                format!("a process of user {name} needs `--allow-user {name}`, which is not set");
            return Err(Failure::new(Ending::Declined, if is_root { needs_flag } else { needs_root }));
        };
        let user = &mut account.user;
        if let Some(group) = group {
            let by_name = || found(Group::from_name(group)).map(|known| known.map(|it| it.gid.as_raw()));
            let gid = group.parse().map(Some).or_else(|_| by_name()).doing("look up the task's group")?;
            user.gid = (gid.filter(|gid| *gid == user.gid || user.groups.contains(gid)))
                .ok_or_else(|| Failure::invalid(format!("user {name} is not in the group {group}")))?;
        }
        if is_root || group.is_none() || user.gid == Gid::effective().as_raw() {
            Ok((account, is_root))
        } else {
            Err(Failure::invalid(needs_root))
        }
    }
}
