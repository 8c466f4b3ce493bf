//! What an agent's operator lets tasks ask for.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{self, Path, PathBuf},
    str::FromStr,
};

use crds::{Allowed, Ending, Runtime, TaskTemplate};
use protocol::link::Abilities;
use serde::{Deserialize, Serialize};

use super::HostUsers;
use crate::failure::Failure;

const RUNTIMES: [Runtime; 2] = [Runtime::Process, Runtime::Container];

/// A directory that containers may mount. It is written `DIR` or `DIR:ro`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostPath {
    given: PathBuf,
    /// With its links resolved.
    pub(crate) real: PathBuf,
    pub(crate) read_only: bool,
}

impl FromStr for HostPath {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let path = text.strip_suffix(":ro").unwrap_or(text);
        Ok(Self { given: path::absolute(path)?, real: fs::canonicalize(path)?, read_only: path != text })
    }
}

impl HostPath {
    /// Whether `path` lies beneath this as it is written, which is all that the controller can know.
    pub(crate) fn seems_to_cover(&self, path: &Path) -> bool {
        path.starts_with(&self.given) || path.starts_with(&self.real)
    }

    /// The one that decides about a resolved path: the innermost, and of two alike the read-only one.
    pub(crate) fn governing<'a>(all: &'a [Self], real: &Path) -> Option<&'a Self> {
        let covering = all.iter().filter(|it| real.starts_with(&it.real));
        covering.max_by_key(|it| (it.real.components().count(), it.read_only))
    }
}

pub struct Policy {
    pub runtimes: Vec<Runtime>,
    pub users: HostUsers,
    pub host_paths: Vec<HostPath>,
    /// Whether processes, like containers, gain nothing from setuid programs.
    pub no_new_privileges: bool,
}

impl Policy {
    /// What the controller places by.
    pub fn abilities(&self) -> Abilities {
        let paths = self.host_paths.iter().flat_map(|it| [&it.given, &it.real]);
        let paths: BTreeSet<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
        let mut allowed = Allowed::default();
        allowed.users = self.users.names();
        allowed.host_paths = paths.into_iter().collect();
        Abilities {
            withheld_runtimes: RUNTIMES.into_iter().filter(|it| !self.runtimes.contains(it)).collect(),
            allowed: Some(allowed),
            ..Abilities::current()
        }
    }

    /// A task can have been placed before the agent's flags changed, or by a server that does not know them.
    pub fn admit(&self, template: &TaskTemplate) -> Result<(), Failure> {
        let refusal = self.withholding(template.runtime());
        refusal.map_or(Ok(()), |message| Err(Failure::new(Ending::Declined, message)))
    }

    /// Why a runtime is not offered, if it is not.
    pub fn withholding(&self, runtime: Runtime) -> Option<String> {
        let name = || runtime.to_string().to_lowercase();
        (!self.runtimes.contains(&runtime)).then(|| format!("the agent's --runtimes leaves out {}", name()))
    }

    /// Where a container's root could leave a setuid program, by which a process would become the host's root.
    pub fn setuid_risks(&self) -> Vec<&Path> {
        if self.no_new_privileges || RUNTIMES.iter().any(|it| !self.runtimes.contains(it)) {
            return Vec::new();
        }
        let is_writable =
            |path: &&Path| HostPath::governing(&self.host_paths, path).is_some_and(|it| !it.read_only);
        self.host_paths.iter().map(|it| it.real.as_path()).filter(is_writable).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_directory_decides_and_read_only_wins_a_tie() {
        let all = [("/a", true), ("/a/b", false), ("/c", true), ("/c", false)]
            .map(|(path, read_only)| HostPath { given: path.into(), real: path.into(), read_only });
        let read_only = |path: &str| HostPath::governing(&all, Path::new(path)).map(|it| it.read_only);
        assert_eq!(
            ["/a/x", "/a/b/x", "/a/bb", "/c", "/ab"].map(read_only),
            [Some(true), Some(false), Some(true), Some(true), None]
        );
    }
}
