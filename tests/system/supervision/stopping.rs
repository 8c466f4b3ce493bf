//! The grace period.

use harness::{Cluster, Process, until};
use serde_json::{Value, json};

use super::{first_task_when, has_ended};
use crate::{
    chain,
    containers::{Dock, with},
    is_running, leftovers, small_cluster,
};

/// A shell that dies at SIGTERM, above two workers that then need time to save. One has left its group.
const WORKERS: &str = r#"
    worker='trap "sleep 2; echo saved $0; exit" TERM; echo > "$SHARED/$0"; while :; do sleep 0.1; done'
    exec 2>/dev/null
    setsid sh -c "$worker" detached &
    sh -c "$worker" plain
    echo"#;

/// A health checker must not keep the task alive for the whole of this grace period.
fn patient() -> Value {
    json!({"stopGracePeriod": "24h", "healthCheck": {"command": ["sleep", "600"], "interval": "1h"}})
}

#[track_caller]
fn assert_a_drain_lets_the_workers_save(cluster: &Cluster) {
    cluster.trace("plain");
    cluster.trace("detached");
    cluster.muster("drain h1").ok();
    let task = first_task_when(cluster, "a", has_ended);
    assert_eq!(chain(&task["status"]), "Evicted > Drained");
    let output = cluster.muster(&format!("logs task/{}", task["metadata"]["name"].as_str().unwrap())).ok();
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["saved detached", "saved plain"]);
    leftovers::assert_none(cluster, "a");
}

#[test]
fn every_process_has_the_grace_period() {
    let cluster = small_cluster();
    cluster.submit("a", WORKERS, json!({"task": patient()}));
    assert_a_drain_lets_the_workers_save(&cluster);
}

#[test]
fn every_process_of_a_container_has_the_grace_period() {
    let Some(dock) = Dock::start(&[]) else { return };
    dock.create_job("a", json!({"task": with(dock.task(WORKERS), patient())}));
    assert_a_drain_lets_the_workers_save(&dock);
}

#[test]
fn a_process_that_outlives_the_main_one_is_killed_when_the_grace_period_ends() {
    let cluster = small_cluster();
    let script = r#"sh -c 'trap "" TERM; echo $$ > "$SHARED/pid"; exec sleep 600'; echo"#;
    cluster.submit("a", script, json!({"task": {"stopGracePeriod": "1s"}}));
    let pid = cluster.trace("pid");
    cluster.muster("drain h1").ok();
    first_task_when(&cluster, "a", has_ended);
    assert!(!is_running(&pid));
}

#[test]
fn a_forced_delete_kills_at_once_also_during_a_grace_period() {
    let Some((dock, kubectl)) = Dock::start(&[]).zip(harness::program("kubectl")) else { return };
    let script = r#"[ $MUSTER_ATTEMPT = 1 ] || exit 0
        trap 'echo > "$SHARED/$MUSTER_JOB-asked"' TERM; echo > "$SHARED/$MUSTER_JOB"; while :; do sleep 0.1; done"#;
    let grace = json!({"stopGracePeriod": "24h"});
    dock.submit("running", script, json!({"task": grace}));
    dock.submit("stopping", script, json!({"task": grace}));
    dock.create_job("container", json!({"task": with(dock.task(script), grace)}));
    for job in ["running", "stopping", "container"] {
        dock.trace(job);
        let task = dock.tasks(job).remove(0);
        let uid = task["metadata"]["uid"].as_str().unwrap();
        let delete = |flags: &[&str]| {
            let mut command = dock.client(&kubectl);
            command.args(["delete", "task", task["metadata"]["name"].as_str().unwrap(), "--wait=false"]);
            Process::start(command.args(flags)).finish().ok();
        };
        if job != "running" {
            delete(&[]);
            dock.trace(&format!("{job}-asked"));
        }
        assert!(!leftovers::processes_of(uid).is_empty());
        delete(&["--force", "--grace-period=0"]);
        until("its processes are gone", || leftovers::processes_of(uid).is_empty());
        assert_eq!(dock.finished(job)["phase"], "Succeeded");
    }
    assert!(!dock.path("shared/running-asked").exists());
}
