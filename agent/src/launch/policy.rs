//! What an agent's operator lets tasks ask for.

use std::{collections::BTreeSet, path::Path};

use crds::{Allowed, Ending, Runtime, TaskTemplate};
use protocol::link::Abilities;

use super::HostUsers;
use crate::contract::{failure::Failure, host_path::HostPath};

const RUNTIMES: [Runtime; 2] = [Runtime::Process, Runtime::Container];

pub struct Policy {
    pub runtimes: Vec<Runtime>,
    pub users: HostUsers,
    pub host_paths: Vec<HostPath>,
    /// Whether processes, like containers, gain nothing from setuid programs.
    pub no_new_privileges: bool,
}

impl Policy {
    /// What the agent tells the server, so that no task is placed here that would be declined.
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
