//! Executors that go on to another task.

use std::{collections::BTreeSet, fs};

use harness::{Cluster, eventually, root, until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{chain, is_running, server, small_cluster};

/// Runs twenty instances, one after the other. Returns the process ids of their executors.
fn run_in_turn(cluster: &Cluster, job: &str, script: &str, mut task: Value) -> BTreeSet<String> {
    task["resources"] = json!({"cpu": 4});
    let script = format!(r#"echo $PPID >> "$SHARED/{job}"; {script}"#);
    cluster.submit(job, &script, json!({"instances": 20, "task": task}));
    assert_eq!(cluster.finished(job)["failures"], json!({"counted": 0, "uncounted": 0}));
    cluster.trace(job).lines().map(Into::into).collect()
}

#[test]
fn short_tasks_share_executors_and_nothing_else() {
    if !root() {
        return;
    }
    let cluster = small_cluster();
    let script = r#"set -e
        [ -z "$(ls -A)" ]; touch file
        [ "$(ls -l /proc/$$/fd | grep -c socket)" = 0 ]
        for earlier in $(cat "$SHARED/detached" || :); do [ ! -e /proc/$earlier ]; done
        setsid sleep 600 & echo $! >> "$SHARED/detached""#;
    let executors = run_in_turn(&cluster, "a", script, json!({}));
    assert!(executors.len() < 20);

    // A shell would unblock the signals itself.
    let command = ["grep", "^SigBlk:[[:space:]]*0*$", "/proc/self/status"];
    cluster.create_job("b", json!({"instances": 20, "task": {"command": command, "resources": {"cpu": 4}}}));
    assert_eq!(cluster.finished("b")["failures"], json!({"counted": 0, "uncounted": 0}));
    until("the spares have exited", || !executors.iter().any(|pid| is_running(pid)));
}

#[test]
fn a_task_that_could_read_or_alter_its_executor_has_it_to_itself() {
    if !root() {
        return;
    }
    let mut cluster = server();
    cluster.agent("h1", &["--offer=cpu=4,memory=4Gi", "--allow-user=root"]);
    for (job, task) in [("a", json!({"healthCheck": {"command": ["true"]}})), ("b", json!({"user": "root"}))]
    {
        let before = run_in_turn(&cluster, &format!("before-{job}"), "", json!({}));
        let own = run_in_turn(&cluster, job, "", task);
        let after = run_in_turn(&cluster, &format!("after-{job}"), "", json!({}));
        assert!(own.len() == 20 && own.is_disjoint(&before) && own.is_disjoint(&after));
    }
}

#[test]
fn a_spare_can_die_unnoticed() {
    if !root() {
        return;
    }
    let cluster = small_cluster();
    let mut jobs = (0..).map(|number| format!("a{number}"));
    let is_spare =
        |pid: &String| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "muster-spare\n");
    let spare = eventually("a spare is killed before it exits by itself", || {
        let mut spares =
            run_in_turn(&cluster, &jobs.next().unwrap(), "", json!({})).into_iter().filter(is_spare);
        spares.find(|pid| kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).is_ok())
    });
    until("it is gone", || !is_running(&spare));
    assert!(!run_in_turn(&cluster, "b", "", json!({})).contains(&spare));
}

#[test]
fn an_ending_is_not_carried_over_to_the_next_task() {
    if !root() {
        return;
    }
    let cluster = small_cluster();
    let mut jobs = (0..).map(|number| format!("a{number}"));
    until("an executor has gone on after a timeout", || {
        let (slow, next) = (jobs.next().unwrap(), jobs.next().unwrap());
        let script = format!(r#"echo $PPID > "$SHARED/{slow}"; sleep 600"#);
        cluster.submit(&slow, &script, json!({"task": {"timeout": "2s", "resources": {"cpu": 4}}}));
        let executor = cluster.trace(&slow);
        let later = run_in_turn(&cluster, &next, "", json!({}));
        assert_eq!(chain(&cluster.tasks(&slow)[0]["status"]), "ResourceLimitExceeded > Timeout");
        later.contains(executor.trim())
    });
}
