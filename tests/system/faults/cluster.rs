//! The processes on the nodes.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use harness::{Api, Etcd, Process, until};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    network::{Network, address},
    schedule::{Node, Tier},
    workload::OFFER,
};
use crate::{MUSTER, SHORT_AGENT_TIMEOUT, is_running};

/// When it is dropped, its directory goes, and with that any task that is still running.
pub struct Machines {
    pub network: Network,
    /// One for each server.
    pub apis: Vec<Api>,
    processes: BTreeMap<Node, Process>,
    members: [Etcd; 3],
    directory: TempDir,
}

impl Machines {
    pub fn start(network: Network) -> Self {
        let members =
            Etcd::three_at([0, 1, 2].map(|index| address(Node { tier: Tier::Etcd, index }))).unwrap();
        let directory = tempfile::tempdir().unwrap();
        // Tasks run as another user.
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        let mut machines = Self { network, apis: Vec::new(), processes: BTreeMap::new(), members, directory };

        Tier::Etcd.nodes().for_each(|node| machines.launch(node));
        until("etcd is healthy", || machines.members.iter().all(Etcd::is_healthy));
        Tier::Server.nodes().for_each(|node| machines.launch(node));
        for node in Tier::Server.nodes() {
            until("the server serves", || {
                machines.supervise();
                machines.process(node).stderr().contains("serving at")
            });
            let mut api = Api::from_kubeconfig(&machines.path(&format!("{node}/kubeconfig")));
            api.url = format!("https://{}:7440", address(node));
            machines.apis.push(api);
        }
        Tier::Agent.nodes().for_each(|node| machines.launch(node));
        Tier::Agent.nodes().for_each(|node| machines.process(node).prints("joined"));
        machines
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn process(&self, node: Node) -> &Process {
        &self.processes[&node]
    }

    pub fn launch(&mut self, node: Node) {
        let mut command = Command::new(MUSTER);
        command.current_dir(&self.directory);
        let process = match node.tier {
            Tier::Etcd => {
                let member = &mut self.members[node.index];
                self.network.within(node, || member.launch());
                member.process.take().unwrap()
            }
            Tier::Server => {
                let urls = self.members.each_ref().map(|member| &*member.url).join(",");
                command.args(["server", SHORT_AGENT_TIMEOUT, "--etcd", &urls]);
                command.args([format!("--data-dir={node}"), format!("--listen={}:7440", address(node))]);
                for (flag, file) in
                    [("--etcd-ca", "ca.pem"), ("--etcd-cert", "client.pem"), ("--etcd-key", "client.key")]
                {
                    command.arg(flag).arg(self.members[0].file(file));
                }
                self.network.within(node, || Process::start(&mut command))
            }
            Tier::Agent => {
                command.args(["agent", "--join=server0/join", OFFER]);
                command.args([format!("--data-dir={node}"), format!("--name={node}")]);
                self.network.within(node, || Process::start(&mut command))
            }
        };
        self.processes.insert(node, process);
    }

    /// With SIGKILL.
    pub fn kill(&mut self, node: Node) {
        let process = self.processes.remove(&node).unwrap();
        keep_log(node, &process);
        assert!(!process.stderr().contains("panicked at"), "{node} has panicked:\n{}", process.stderr());
    }

    /// A server exits if it cannot reach etcd as it starts, and is restarted as its unit would have it. No
    /// other process may end by itself.
    pub fn supervise(&mut self) {
        let has_ended = |(_, process): &(&Node, &Process)| !is_running(&process.id().to_string());
        for node in self.processes.iter().filter(has_ended).map(|(node, _)| *node).collect::<Vec<_>>() {
            let log = self.process(node).stderr();
            let never_served = node.tier == Tier::Server && !log.contains("serving at");
            assert!(never_served && log.contains("etcd"), "{node} has ended by itself");
            self.kill(node);
            self.launch(node);
        }
    }

    pub fn await_recovery(&mut self) {
        until("every server and every member of etcd is back", || {
            self.supervise();
            Tier::Server.nodes().all(|node| self.api(node).is_ready())
                && self.members.iter().all(Etcd::is_healthy)
        });
    }

    /// Whether a server or a member of etcd takes itself for the leader.
    pub fn leads(&self, node: Node) -> bool {
        if node.tier == Tier::Etcd {
            return self.members[node.index].leads();
        }
        let reply = self.api(node).try_send("GET", "/servers", "", "");
        let servers = reply.and_then(|reply| serde_json::from_str::<Value>(&reply.text).ok());
        servers.is_some_and(|servers| servers["leader"] == format!("{}:7440", address(node)))
    }

    fn api(&self, node: Node) -> Api {
        let mut api = self.apis[node.index].clone();
        api.timeout = Duration::from_secs(10);
        api
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.processes.iter().for_each(|(node, process)| keep_log(*node, process));
    }
}

fn keep_log(node: Node, process: &Process) {
    if let Some(directory) = env::var_os("FAULTS_LOGS") {
        fs::create_dir_all(&directory).unwrap();
        let file =
            File::options().create(true).append(true).open(Path::new(&directory).join(node.to_string()));
        writeln!(file.unwrap(), "--- process {}\n{}", process.id(), process.stderr()).unwrap();
    }
}
