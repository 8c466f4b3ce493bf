//! Launches and kills that hang, mostly on a mount whose server never answers.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use harness::{Cluster, eventually, until};
use nix::{
    libc::O_NONBLOCK,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use super::{agent_says, first_task_when, has_ended};
use crate::{
    MUSTER, SHORT_AGENT_TIMEOUT, assert_has, chain, is_running, last_message,
    leftovers::{cgroups_of, executor_of},
    server,
};

const STUCK: &str = "AgentUnhealthy > Stuck";

/// The server's end of a FUSE mount at `dead`, which only agent h1 has. Dropping it frees whoever waits.
struct DeadMount(File);

impl DeadMount {
    /// `None` if the test is skipped.
    fn with_cluster() -> Option<(Self, Cluster)> {
        harness::root().then_some(())?;
        let Ok(device) = File::options().read(true).write(true).custom_flags(O_NONBLOCK).open("/dev/fuse")
        else {
            harness::skip("/dev/fuse");
            return None;
        };
        let mut cluster = server();
        let script = r#"mkdir dead
            mount -inc -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0,allow_other none "$PWD/dead"
            exec "$0" "$@" </dev/null"#;
        let mut command = cluster.client(Path::new("unshare"));
        command.args(["--mount", "sh", "-ec", script, MUSTER]).stdin(device.try_clone().unwrap());
        cluster.agent_from(command, "h1", &["--offer=cpu=8"]);
        Some((Self(device), cluster))
    }

    /// Returns the request's id. From here on, not even SIGKILL ends the wait for its answer.
    fn take_request(&mut self) -> [u8; 8] {
        let mut request = vec![0; 1 << 17];
        eventually("the kernel has a request", || self.0.read(&mut request).ok());
        request[8..16].try_into().unwrap()
    }

    /// Answers the kernel's greeting, as version 7.31 with no options.
    fn greet(&mut self) {
        let id = self.take_request();
        let words = |words: [u32; 2]| words.map(u32::to_ne_bytes).concat();
        self.0.write_all(&[words([80, 0]), id.into(), words([7, 31]), vec![0; 56]].concat()).unwrap();
    }
}

fn is_held(status: &Value) -> bool {
    chain(status) == "Unschedulable > AgentUnavailable > NotReady"
}

#[test]
fn a_launch_that_hangs_can_time_out_or_be_stopped_and_else_the_agent_is_stuck_until_it_gives_up() {
    let Some((_mount, cluster)) = DeadMount::with_cluster() else { return };
    let dead = cluster.path("dead/directory");
    let task = json!({"command": ["true"], "workingDir": dead, "stopGracePeriod": "24h"});
    let timed = cluster.run_task("timed", crate::containers::with(task.clone(), json!({"timeout": "2s"})));
    assert_eq!(chain(&timed["status"]), "ResourceLimitExceeded > Timeout");
    assert_has(last_message(&timed["status"]), &["still being launched"]);

    cluster.create_job("stopped", json!({"task": task}));
    cluster.create_job("patient", json!({"task": task, "retry": {"maxInfrastructureFailures": 1}}));
    assert_has(last_message(&agent_says(&cluster, STUCK)), &["launch has hung"]);
    cluster.submit("later", "true", json!({}));
    cluster.status_when("later", is_held);
    cluster.muster("delete job/stopped").ok();
    until("the stopped task is gone", || cluster.tasks("stopped").is_empty());

    let status = &first_task_when(&cluster, "patient", has_ended)["status"];
    assert_eq!(chain(status), "ExecutorTerminated > LaunchFailed > RuntimeError");
    assert_has(last_message(status), &["its launch hung"]);
    assert_eq!(cluster.finished("later")["failures"], json!({"counted": 0, "uncounted": 0}));
}

#[test]
fn a_task_that_cannot_be_killed_ends_and_its_agent_takes_no_work_until_the_process_is_gone() {
    let Some((mut mount, mut cluster)) = DeadMount::with_cluster() else { return };
    mount.greet();
    let script = r#"echo $$ > "$SHARED/pid"; exec cat "$SHARED/../dead/file""#;
    cluster.submit("caught", script, json!({"task": {"timeout": "8s", "stopGracePeriod": "100ms"}}));
    mount.take_request();
    let pid = cluster.trace("pid");

    let task = first_task_when(&cluster, "caught", has_ended);
    let uid = task["metadata"]["uid"].as_str().unwrap();
    assert_eq!(chain(&task["status"]), "ResourceLimitExceeded > Timeout");
    assert!(is_running(&pid));
    assert_has(last_message(&agent_says(&cluster, STUCK)), &["cannot be killed"]);
    cluster.agents["h1"].prints(&format!("outlive SIGKILL: [{}]", pid.trim()));
    cluster.submit("later", r#"echo > "$SHARED/later""#, json!({}));
    cluster.status_when("later", is_held);
    assert_has(&cluster.muster("why job/later").ok(), &["cannot be killed"]);

    // Only the cgroup tells the next agent of the process.
    cluster.muster("delete job/caught").ok();
    until("the directory is gone", || !cluster.path("h1/tasks").join(uid).exists());
    cluster.agents.remove("h1");
    let agent = cluster.background("agent --join=server/join --data-dir=h1 --name=h1");
    agent.prints("outlive SIGKILL");
    agent_says(&cluster, STUCK);
    cluster.status_when("later", is_held);
    assert!(!cluster.path("shared/later").exists());

    drop(mount);
    assert_eq!(cluster.finished("later")["phase"], "Succeeded");
    assert!(!is_running(&pid) && cgroups_of(uid).is_empty());
}

#[test]
fn work_that_waits_behind_a_hung_executor_is_declined() {
    /// Even if the test fails.
    struct Paused(Pid);
    impl Drop for Paused {
        fn drop(&mut self) {
            kill(self.0, Signal::SIGCONT).unwrap();
        }
    }

    let mut cluster = Cluster::start(MUSTER, None, &[SHORT_AGENT_TIMEOUT]);
    cluster.agent("h1", &[]);
    cluster.submit("a", "[ $MUSTER_ATTEMPT -gt 1 ] || exec sleep 600", json!({}));
    let task = first_task_when(&cluster, "a", |status| status["state"] == "Running");
    let executor = Paused(Pid::from_raw(executor_of(task["metadata"]["uid"].as_str().unwrap()).unwrap()));
    kill(executor.0, Signal::SIGSTOP).unwrap();
    cluster.agents.remove("h1");
    first_task_when(&cluster, "a", has_ended);

    // The agent starts nothing until the task that was given up is gone.
    cluster.agent("h1", &[]);
    assert_has(last_message(&agent_says(&cluster, STUCK)), &["after it was to be killed"]);
    cluster.status_when("a", is_held);
    assert_eq!(chain(&cluster.tasks("a")[1]["status"]), "LaunchAborted > Declined");
    drop(executor);
    assert_eq!(cluster.finished("a")["phase"], "Succeeded");
}

#[test]
fn a_command_on_a_broken_mount_is_not_said_to_be_absent() {
    let Some((mount, cluster)) = DeadMount::with_cluster() else { return };
    drop(mount);
    let path = format!("{}:/usr/bin:/bin", cluster.path("dead").display());
    let task = |command| json!({"command": [command], "env": [{"name": "PATH", "value": path}]});
    assert_eq!(cluster.run_task("elsewhere", task("true"))["status"]["state"], "Succeeded");
    cluster.create_job("a", json!({"task": task("on-the-mount")}));
    let status = &first_task_when(&cluster, "a", has_ended)["status"];
    assert_eq!(chain(status), "ExecutorTerminated > LaunchFailed > RuntimeError");
    assert_has(last_message(status), &["in PATH", "not connected"]);
}
