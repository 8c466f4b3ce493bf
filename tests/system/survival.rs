//! A container's task while its agent, its executor or its directory is destroyed.

use std::fs;

use harness::{Cluster, eventually, until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::{
    AWAIT_GO, chain,
    containers::{
        Dock,
        front::{Conduct, Front},
        with,
    },
    leftovers::{self, executor_of},
};

const DETACH: &str = "setsid sh -c 'sleep 600 &' &";

/// Notes its start, leaves a child behind, waits for `go`, and exits with 7.
fn script() -> String {
    format!(
        "echo $MUSTER_ATTEMPT >> $SHARED/ran-$MUSTER_INSTANCE; {DETACH} echo before; {AWAIT_GO}; echo after; exit 7"
    )
}

#[track_caller]
fn assert_ran_once(dock: &Dock, instances: usize) {
    assert_eq!(dock.finished("a")["failures"], json!({"counted": instances, "uncounted": 0}));
    assert!(dock.tasks("a").iter().all(|task| task["status"]["exitCode"] == 7));
    for instance in 0..instances {
        assert_eq!(dock.trace(&format!("ran-{instance}")), "1\n");
        assert_eq!(dock.muster(&format!("logs job/a --instance {instance}")).ok(), "before\nafter\n");
    }
    leftovers::assert_none(dock, "a");
}

/// Returns the Task's uid.
fn running(cluster: &Cluster, job: &str) -> String {
    eventually("the task runs", || {
        let task = cluster.tasks(job).pop().filter(|task| task["status"]["state"] == "Running")?;
        task["metadata"]["uid"].as_str().map(String::from)
    })
}

#[test]
fn the_agent_is_killed_while_pulling() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let front = Front::before(&dock.registry.host);
    front.on(dock.busybox.digest(), || Conduct::Stall);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    dock.release("go");
    let image = format!("{}/busybox:1", front.host);
    dock.create_job("a", json!({"task": with(dock.task(&script()), json!({"image": image}))}));
    front.await_request_for(&dock.busybox.digest());
    until("why says so", || dock.muster("why job/a").ok().contains("pulling its image"));
    front.follow(|_| Conduct::Forward);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    assert_ran_once(&dock, 1);
}

#[test]
fn the_agent_is_killed_again_and_again_while_starting() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    dock.release("go");
    dock.create_job("a", json!({"instances": 24, "parallelism": 6, "task": dock.task(&script())}));
    let directories = dock.path("h1/tasks");
    for begun in [1, 7, 13, 19] {
        // No pause, so that the kill falls within a start.
        let deadline = std::time::Instant::now() + harness::WAIT_LIMIT;
        while fs::read_dir(&directories).unwrap().count() < begun {
            assert!(std::time::Instant::now() < deadline);
            std::thread::yield_now();
        }
        dock.start_agent("h1", &[]);
    }
    assert_ran_once(&dock, 24);
}

#[test]
fn the_agent_is_killed_while_running() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    dock.create_job("a", json!({"task": dock.task(&script())}));
    running(&dock, "a");
    dock.start_agent("h1", &[]);
    dock.release("go");
    assert_ran_once(&dock, 1);
}

#[test]
fn the_agent_is_dead_while_ending() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    dock.create_job("a", json!({"task": dock.task(&script())}));
    let uid = running(&dock, "a");
    dock.cluster.agents.remove("h1");
    dock.release("go");
    until("the executor is gone", || executor_of(&uid).is_none());
    dock.start_agent("h1", &[]);
    assert_ran_once(&dock, 1);
}

#[test]
fn the_agent_is_killed_while_reporting_to_a_server_that_never_hears_it() {
    let Some(mut dock) = Dock::start(&["--log-level=debug"]) else { return };
    dock.create_job("a", json!({"task": dock.task(&script())}));
    running(&dock, "a");
    dock.server.as_ref().unwrap().signal(Signal::SIGSTOP);
    dock.release("go");
    dock.agents["h1"].prints("ended");
    dock.cluster.agents.remove("h1");
    dock.cluster.restart_server();
    dock.start_agent("h1", &[]);
    assert_ran_once(&dock, 1);
}

#[test]
fn a_killed_executor_leaves_nothing_with_or_without_its_agent() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    let script =
        format!(r#"[ $MUSTER_ATTEMPT = 1 ] || exit 0; {DETACH} echo > "$SHARED/$MUSTER_JOB"; sleep 600"#);
    for (job, is_agent_dead) in
        [("container", false), ("process", false), ("container-2", true), ("process-2", true)]
    {
        match job.starts_with("container") {
            true => dock.create_job(job, json!({"task": dock.task(&script)})),
            false => dock.submit(job, &script, json!({})),
        }
        dock.trace(job);
        let uid = running(&dock, job);
        dock.cluster.agents.retain(|_, _| !is_agent_dead);
        kill(Pid::from_raw(executor_of(&uid).unwrap()), Signal::SIGKILL).unwrap();
        if is_agent_dead {
            dock.start_agent("h1", &[]);
        }
        assert_eq!(dock.finished(job)["failures"], json!({"counted": 0, "uncounted": 1}));
        assert_eq!(chain(&dock.tasks(job)[0]["status"]), "ExecutorTerminated > ExecutorCrashed");
        leftovers::assert_none(&dock, job);
    }
}

#[test]
fn a_data_directory_is_wiped_under_a_running_agent_and_a_stopped_one() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    let script = format!("[ $MUSTER_ATTEMPT = 1 ] || exit 0; {DETACH} exec sleep 600");
    for (job, is_agent_dead) in [("a", false), ("b", true)] {
        dock.create_job(job, json!({"task": dock.task(&script)}));
        let uid = running(&dock, job);
        dock.cluster.agents.retain(|_, _| !is_agent_dead);
        // The agent can be writing there.
        until("it is wiped", || fs::remove_dir_all(dock.path("h1")).is_ok());
        if is_agent_dead {
            dock.start_agent("h1", &[]);
        }
        let status = dock.finished(job);
        assert_eq!((&status["phase"], &status["failures"]["counted"]), (&json!("Succeeded"), &json!(0)));
        until("the old executor is gone", || executor_of(&uid).is_none());
        leftovers::assert_none(&dock, job);
    }
}
