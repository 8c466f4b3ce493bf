//! What an agent and its executors do when processes, files or the machine do not cooperate.

mod hangs;
mod shortages;
mod stopping;

use harness::{Cluster, eventually};
use serde_json::Value;

use crate::chain;

/// Waits until agent h1 has these reasons, and returns its status.
#[track_caller]
fn agent_says(cluster: &Cluster, reasons: &str) -> Value {
    eventually(&format!("the agent says {reasons:?}"), || {
        let status = cluster.api.get(&format!("{}/h1", Cluster::AGENTS))["status"].take();
        (chain(&status) == reasons).then_some(status)
    })
}

/// Waits until the Job's first Task passes the test, and returns it.
#[track_caller]
fn first_task_when(cluster: &Cluster, job: &str, test: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("the first task of job/{job} has the expected status"), || {
        cluster.tasks(job).into_iter().next().filter(|task| test(&task["status"]))
    })
}

fn has_ended(status: &Value) -> bool {
    !status["finishedAt"].is_null()
}
