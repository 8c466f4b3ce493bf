//! `after`.

use crds::{Ending::*, Fault, Job, Phase};
use serde_json::json;

use crate::cluster::Cluster;

fn after(cluster: &mut Cluster, name: &str, others: &[&str]) {
    cluster.apply(name, json!({"after": others.iter().map(|job| json!({"job": job})).collect::<Vec<_>>()}));
    cluster.settle();
}

#[test]
fn a_job_waits_for_all_of_them_to_exist_and_succeed_and_then_asks_no_more() {
    let mut cluster = Cluster::with_agents(&[9]);
    after(&mut cluster, "c", &["a", "b"]);
    assert_eq!(
        cluster.status("c").reasons.in_full(),
        "WaitingForDependency: job/a does not exist yet, and 1 more are awaited"
    );
    after(&mut cluster, "a", &[]);
    after(&mut cluster, "b", &[]);
    cluster.finish_job("a", Completed);
    assert_eq!(cluster.status("c").reasons.in_full(), "WaitingForDependency: job/b has yet to succeed");
    cluster.finish_job("b", Completed);
    cluster.apply("a", json!({"rerun": {"token": "x"}}));
    cluster.finish_job("c", ExecutorCrashed);
    assert_eq!(cluster.tasks("c").len(), 1);

    cluster.apply("c", json!({"rerun": {"token": "x"}}));
    cluster.stops();
    assert_eq!(cluster.chain("c"), "WaitingForDependency", "a new run waits for the other's current one");
}

#[test]
fn a_failure_passes_its_chain_down_and_clears_with_a_new_run() {
    let mut cluster = Cluster::with_agents(&[9]);
    after(&mut cluster, "c", &["b"]);
    after(&mut cluster, "b", &["a"]);
    after(&mut cluster, "a", &[]);
    cluster.finish_job("a", OutOfMemory);
    let status = cluster.status("c");
    assert_eq!(
        (status.phase, status.fault, status.finished_at.is_some()),
        (Phase::Failed, Some(Fault::Workload), true)
    );
    assert_eq!(
        cluster.chain("c"),
        "DependencyFailed > DependencyFailed > RetriesExhausted > ResourceLimitExceeded > OutOfMemory"
    );

    cluster.apply("a", json!({"task": {"resources": {"memory": "1Gi"}}}));
    cluster.settle();
    assert_eq!((cluster.status("c").phase, cluster.status("c").finished_at), (Phase::Pending, None));
    ["a", "b", "c"].into_iter().for_each(|job| cluster.finish_job(job, Completed));
    assert_eq!(cluster.status("c").phase, Phase::Succeeded);
}

#[test]
fn a_failure_stands_when_the_job_that_failed_is_deleted() {
    let mut cluster = Cluster::with_agents(&[9]);
    after(&mut cluster, "a", &[]);
    after(&mut cluster, "b", &["a"]);
    cluster.finish_job("a", OutOfMemory);
    let failed = cluster.status("b");
    cluster.remove(&cluster.find::<Job>("a").unwrap());
    cluster.wait(1);
    assert_eq!(cluster.status("b"), failed);

    after(&mut cluster, "a", &[]);
    assert_eq!(cluster.chain("b"), "WaitingForDependency");
}

#[test]
fn a_long_line_of_failures_keeps_its_root_and_a_small_status() {
    let mut cluster = Cluster::with_agents(&[1]);
    after(&mut cluster, "j0", &[]);
    (1..200).for_each(|index| after(&mut cluster, &format!("j{index}"), &[&format!("j{}", index - 1)]));
    cluster.finish_job("j0", Timeout);
    assert!(cluster.chain("j199").ends_with("RetriesExhausted > ResourceLimitExceeded > Timeout"));
    assert!(json!(cluster.status("j199")).to_string().len() < 16 * 1024);
}

#[test]
fn a_cycle_is_named_by_each_member_until_it_is_broken() {
    let mut cluster = Cluster::with_agents(&[9]);
    for (name, other) in [("a", "b"), ("b", "c"), ("bystander", "a"), ("c", "a")] {
        after(&mut cluster, name, &[other]);
    }
    for (name, cycle) in [
        ("a", "a after b after c after a;"),
        ("b", "b after c after a after b;"),
        ("c", "c after a after b after c;"),
    ] {
        assert_eq!(cluster.chain(name), "WaitingForDependency > DependencyCycle");
        assert!(cluster.status(name).reasons[1].message.starts_with(cycle));
    }
    assert_eq!(cluster.chain("bystander"), "WaitingForDependency");
    cluster.restart();
    assert_eq!(cluster.settle(), 0);
    after(&mut cluster, "c", &[]);
    assert_eq!(
        ["a", "b", "c"].map(|job| cluster.chain(job)),
        ["WaitingForDependency", "WaitingForDependency", ""]
    );
}

#[test]
fn a_service_counts_once_it_is_ready_and_a_job_of_no_instances_waits_too() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.apply("db", json!({"mode": "Service"}));
    cluster.apply("gate", json!({"instances": 0, "after": [{"job": "db"}]}));
    cluster.settle();
    cluster.start_all();
    assert_eq!(cluster.status("gate").phase, Phase::Pending);
    cluster.wait(2);
    assert_eq!(cluster.status("gate").phase, Phase::Succeeded);
}
