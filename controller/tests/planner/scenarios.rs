//! One story for each rule.

use crds::{Agent, Ending::*, Failures, Fault, Job, JobStatus, Phase, Task};
use protocol::{
    Sighting,
    explanation::{Outlook, Unmatched},
};
use serde_json::{Value, json};

use crate::cluster::Cluster;

fn running(cpus: &[u32], spec: Value) -> Cluster {
    let mut cluster = Cluster::with_agents(cpus);
    cluster.apply("a", spec);
    cluster.settle();
    cluster
}

/// The phase, and the pending, running, succeeded and failed instances.
fn counts(status: JobStatus) -> (Phase, [u32; 4]) {
    (status.phase, [status.pending, status.running, status.succeeded, status.failed])
}

fn chain(cluster: &Cluster) -> String {
    cluster.status("a").reasons.to_string()
}

/// Each live Task's instance, run and attempt.
fn attempts(cluster: &Cluster) -> Vec<(u32, u32, u32)> {
    cluster.live().iter().map(|task| (task.spec.instance, task.spec.run, task.spec.attempt)).collect()
}

fn agents(cluster: &Cluster) -> Vec<String> {
    cluster.live().into_iter().map(|task| task.spec.agent).collect()
}

fn true_conditions(cluster: &Cluster) -> Vec<String> {
    cluster.status("a").conditions.into_iter().filter(|it| it.holds()).map(|it| it.kind).collect()
}

#[test]
fn instances_are_spread_and_limited_by_parallelism() {
    let mut cluster = running(&[4, 4], json!({"instances": 5, "parallelism": 3}));
    assert_eq!(agents(&cluster), ["h1", "h2", "h1"]);
    assert_eq!((chain(&cluster), true_conditions(&cluster)), (String::new(), vec!["Reconciling".into()]));
    cluster.finish(0..3, Completed);
    assert_eq!(counts(cluster.status("a")), (Phase::Running, [0, 2, 3, 0]));
    cluster.finish(3..5, Completed);
    assert_eq!(counts(cluster.status("a")), (Phase::Succeeded, [0, 0, 5, 0]));
    assert_eq!(true_conditions(&cluster), ["Ready", "Complete", "Finished"]);
}

#[test]
fn a_failure_backs_off_and_then_exhausts_its_retries() {
    let mut cluster = running(&[1], json!({"retry": {"maxFailures": 2, "backoff": {"initial": "10s"}}}));
    cluster.finish([0], NonZeroExit);
    assert_eq!(chain(&cluster), "BackingOff > ExecutorTerminated > NonZeroExit");
    cluster.restart();
    cluster.wait(9);
    assert_eq!(attempts(&cluster), []);
    cluster.wait(1);
    assert_eq!(attempts(&cluster), [(0, 1, 2)]);
    cluster.finish([0], OutOfMemory);

    let status = cluster.status("a");
    assert_eq!(chain(&cluster), "RetriesExhausted > ResourceLimitExceeded > OutOfMemory");
    assert_eq!(status.reasons[0].message, "instance 0 failed 2 times of 2 allowed");
    assert_eq!(
        (status.fault, status.failures),
        (Some(Fault::Workload), Failures { counted: 2, uncounted: 0 })
    );
    assert_eq!(true_conditions(&cluster), ["Stalled", "Failed", "Finished"]);
    assert!(
        status
            .conditions
            .iter()
            .all(|it| it.reason == "RetriesExhausted" && it.message.contains("OutOfMemory"))
    );
}

#[test]
fn other_instances_finish_unless_too_many_have_failed() {
    let mut cluster = running(&[9], json!({"instances": 6}));
    cluster.finish([0, 2, 3, 4], NonZeroExit);
    assert_eq!(counts(cluster.status("a")), (Phase::Running, [0, 2, 0, 4]));
    assert_eq!(cluster.status("a").failed_instances, "0,2-4");

    cluster.apply("a", json!({"maxFailedInstances": 3}));
    cluster.settle();
    assert_eq!(chain(&cluster), "RetriesExhausted > ExecutorTerminated > NonZeroExit");
    assert_eq!(cluster.obey_stops(), [(1, JobFailed), (5, JobFailed)]);
    cluster.settle();
    assert_eq!(counts(cluster.status("a")), (Phase::Failed, [2, 0, 0, 4]));
}

#[test]
fn a_silent_agent_costs_no_retry_and_the_next_attempt_goes_elsewhere() {
    let mut cluster = running(&[1, 1], json!({}));
    cluster.silent.push("h1".into());
    cluster.state.observe("h1", Sighting::Disconnected);
    cluster.wait(29);
    assert_eq!(agents(&cluster), ["h1"]);
    cluster.wait(1);
    assert_eq!((agents(&cluster), attempts(&cluster)), (vec!["h2".into()], vec![(0, 1, 2)]));
    assert_eq!(cluster.all::<Task>()[0].status.ending(), Some(HeartbeatTimeout));
    assert_eq!(cluster.status("a").failures, Failures { counted: 0, uncounted: 1 });
}

#[test]
fn a_task_that_its_agent_never_takes_up_expires() {
    let mut cluster = running(&[2], json!({"instances": 2}));
    cluster.start(&cluster.live()[0], true);
    cluster.wait(120);
    assert_eq!(attempts(&cluster), [(0, 1, 1), (1, 1, 1)]);
    cluster.wait(120);
    assert_eq!(attempts(&cluster), [(0, 1, 1), (1, 1, 2)]);
    assert_eq!(cluster.all::<Task>()[1].status.ending(), Some(LaunchExpired));
}

#[test]
fn a_restart_gives_agents_their_whole_timeout_again() {
    let mut cluster = running(&[1], json!({}));
    cluster.silent.push("h1".into());
    cluster.wait(29);
    cluster.restart();
    cluster.wait(29);
    assert_eq!(attempts(&cluster), [(0, 1, 1)]);
}

#[test]
fn a_retry_avoids_the_agent_that_lost_it_only_if_another_fits() {
    let mut cluster = running(&[1, 1], json!({"retry": {"backoff": {"initial": "0s"}}}));
    cluster.apply("b", json!({}));
    cluster.settle();
    cluster.end(&cluster.live()[1], Completed);
    cluster.finish([0], ExecutorCrashed);
    assert_eq!(agents(&cluster), ["h2"], "it was h1's turn");
    cluster.remove(&cluster.find::<Agent>("h1").unwrap());
    cluster.finish([0], ExecutorCrashed);
    assert_eq!(agents(&cluster), ["h2"]);
}

#[test]
fn tasks_are_lost_with_their_agent_its_data_or_its_boot() {
    for (incarnation, wanted) in
        [(None, AgentRemoved), (Some("new.boot"), AgentReplaced), (Some("data.new"), HostRestarted)]
    {
        let mut cluster =
            running(&[200], json!({"instances": 200, "retry": {"maxInfrastructureFailures": 1}}));
        let mut agent = cluster.find::<Agent>("h1").unwrap();
        agent.status.incarnation = incarnation.unwrap_or_default().into();
        if incarnation.is_some() {
            cluster.put(&agent)
        } else {
            cluster.remove(&agent)
        }
        cluster.settle();
        assert_eq!(chain(&cluster), format!("InfrastructureRetriesExhausted > AgentLost > {wanted}"));
        assert_eq!(counts(cluster.status("a")), (Phase::Failed, [0, 0, 0, 200]));
    }
}

#[test]
fn the_deadline_covers_waiting_and_starts_over_on_resume() {
    let mut cluster = running(&[1], json!({"instances": 2, "deadline": "1m"}));
    cluster.wait(50);
    cluster.apply("a", json!({"suspend": true}));
    cluster.settle();
    assert_eq!(cluster.obey_stops(), [(0, JobSuspended)]);
    cluster.wait(100);
    assert_eq!(
        (counts(cluster.status("a")), true_conditions(&cluster)),
        ((Phase::Suspended, [2, 0, 0, 0]), vec!["Ready".into()])
    );

    cluster.apply("a", json!({"suspend": false}));
    cluster.settle();
    cluster.wait(59);
    assert_eq!(attempts(&cluster), [(0, 1, 2)]);
    cluster.wait(1);
    assert_eq!((chain(&cluster), cluster.obey_stops()), ("DeadlineExceeded".into(), vec![(0, JobFailed)]));
}

#[test]
fn a_new_command_runs_everything_again_once_the_old_attempt_is_gone() {
    let mut cluster = running(&[9], json!({"instances": 2}));
    cluster.finish([0], Completed);
    cluster.apply("a", json!({"task": {"command": ["other"]}}));
    cluster.settle();
    assert_eq!(attempts(&cluster), [(0, 2, 1), (1, 1, 1)]);
    assert_eq!(cluster.obey_stops(), [(1, SpecChanged)]);
    cluster.settle();
    assert_eq!(attempts(&cluster), [(0, 2, 1), (1, 2, 1)]);
}

#[test]
fn new_limits_and_failed_only_keep_what_succeeded_or_runs() {
    for change in [
        json!({"task": {"resources": {"memory": "1Gi"}}}),
        json!({"rerun": {"token": "x", "failedOnly": true}}),
    ] {
        let mut cluster = running(&[9], json!({"instances": 4}));
        cluster.finish([0], Completed);
        cluster.finish([1], OutOfMemory);
        cluster.apply("a", change);
        cluster.settle();
        assert_eq!(attempts(&cluster), [(1, 2, 1), (2, 1, 1), (3, 1, 1)]);
        cluster.finish([3], OutOfMemory);
        assert_eq!(attempts(&cluster), [(1, 2, 1), (2, 1, 1), (3, 2, 1)], "it failed under the old limits");
        cluster.finish(0..4, Completed);
        assert_eq!(counts(cluster.status("a")), (Phase::Succeeded, [0, 0, 4, 0]));
    }
}

#[test]
fn only_a_real_change_or_a_new_token_starts_a_run() {
    let mut cluster = running(&[1], json!({"rerun": {"token": "x"}}));
    cluster.finish([0], Completed);
    for (change, run) in [
        (json!({"task": {"resources": {"cpu": "1000m"}, "stopGracePeriod": "30s"}, "keepTasks": 5}), 1),
        (json!({"rerun": null}), 1),
        (json!({"rerun": {"token": "x"}}), 1),
        (json!({"rerun": {"token": "y"}}), 2),
    ] {
        cluster.apply("a", change);
        cluster.settle();
        assert_eq!((cluster.status("a").run, cluster.live().len() as u32), (run, run - 1));
    }
}

#[test]
fn scaling_and_constraints_stop_only_what_cannot_go_on() {
    let mut cluster = running(&[9, 9], json!({"instances": 4}));
    cluster.apply("a", json!({"instances": 3, "constraints": [{"key": "hostname", "values": ["h1"]}]}));
    cluster.settle();
    assert_eq!(cluster.obey_stops(), [(1, SpecChanged), (3, ScaledDown)]);
    cluster.settle();
    assert_eq!(agents(&cluster), ["h1"; 3]);
    cluster.finish(0..3, Completed);
    cluster.apply("a", json!({"instances": 4}));
    cluster.settle();
    assert_eq!((attempts(&cluster), cluster.status("a").finished_at), (vec![(3, 1, 2)], None));
}

#[test]
fn successes_are_dropped_first_and_never_run_again() {
    let mut cluster = running(&[9], json!({"instances": 5, "keepTasks": 2}));
    cluster.finish([1], NonZeroExit);
    for instance in [0, 2, 4, 3] {
        cluster.wait(1);
        cluster.finish([instance], Completed);
    }
    cluster.restart();
    cluster.settle();
    assert_eq!(cluster.all::<Task>().iter().map(|task| task.spec.instance).collect::<Vec<_>>(), [1, 3]);
}

#[test]
fn a_deleted_job_holds_its_resources_until_its_tasks_end_and_passes_nothing_on() {
    let mut cluster = running(&[1], json!({"instances": 2}));
    cluster.finish([0], Completed);
    cluster.remove(&cluster.find::<Job>("a").unwrap());
    cluster.apply("a", json!({}));
    cluster.settle();
    assert_eq!(chain(&cluster), "Unschedulable > InsufficientResources > Cpu");
    assert_eq!(cluster.obey_stops(), [(1, Deleted)]);
    cluster.settle();
    assert_eq!(attempts(&cluster), [(0, 1, 1)]);
}

#[test]
fn freed_room_goes_to_the_oldest_job_that_fits() {
    let mut cluster = running(&[2], json!({"task": {"resources": {"cpu": 2}}}));
    for (name, cpu) in [("huge", 3), ("z-older", 2), ("b-newer", 2)] {
        cluster.apply(name, json!({"task": {"resources": {"cpu": cpu}}}));
    }
    cluster.settle();
    cluster.finish([0], Completed);
    assert_eq!(cluster.live()[0].spec.job, "z-older");
}

#[test]
fn vetoes_add_up_and_name_the_closest_miss() {
    let mut cluster = Cluster::new();
    let constraints = json!([{"key": "zone", "values": ["east", "wets"]}, {"key": "zone", "operator": "MaxPerValue", "limit": 1}]);
    cluster.apply("a", json!({"constraints": constraints, "task": {"resources": {"memory": "8Gi"}}}));
    cluster.settle();
    assert_eq!(chain(&cluster), "Unschedulable > NoAgents");

    for (name, memory, zone) in [("h1", "1Gi", "east"), ("h2", "2Gi", "east"), ("h3", "64Gi", "west")] {
        cluster.agent(name, json!({"cpu": 4, "memory": memory}), json!({"zone": zone}));
    }
    cluster.settle();
    cluster.wait(1);
    let groups: Vec<_> = cluster
        .status("a")
        .vetoes
        .into_iter()
        .map(|it| (it.reasons.in_full(), it.agents, it.examples))
        .collect();
    assert_eq!(
        groups,
        [
            (
                "InsufficientResources > Memory: needs 8Gi, most free is 2Gi".into(),
                2,
                vec!["h2".into(), "h1".into()]
            ),
            (
                "ConstraintUnsatisfied > ValueMismatch: needs zone In [east, wets]".into(),
                1,
                vec!["h3".to_owned()]
            ),
        ]
    );
    let fit = cluster.state.explain_job("jobs/default/a").unwrap();
    assert_eq!(fit.outlook, Outlook::Never);
    assert_eq!(
        fit.unmatched,
        [Unmatched { key: "zone".into(), value: Some("wets".into()), nearest: Some("west".into()) }]
    );

    cluster.apply("a", json!({"instances": 2, "task": {"resources": {"memory": "1Gi"}}}));
    cluster.settle();
    assert_eq!(chain(&cluster), "Unschedulable > ConstraintUnsatisfied > LimitReached");
    assert_eq!(cluster.state.explain_job("jobs/default/a").unwrap().outlook, Outlook::NotNow);
}

#[test]
fn a_large_job_spans_many_plans_and_keeps_its_status_and_the_store_small() {
    let spec = json!({"instances": 1_000_000, "keepTasks": 10, "task": {"resources": {"memory": "1Mi"}}});
    let mut cluster = running(&[5000], spec);
    for task in cluster.live() {
        cluster.end(&task, if task.spec.instance % 2 == 0 { Completed } else { NonZeroExit });
    }
    cluster.apply("a", json!({"suspend": true}));
    assert!(cluster.settle() > 1);
    let status = cluster.status("a");
    assert!(status.failed_instances.starts_with("1,3,5,") && status.failed_instances.ends_with(",..."));
    assert!(json!(status).to_string().len() < 64 * 1024);
    assert_eq!(counts(status), (Phase::Suspended, [995_000, 0, 2500, 2500]));
    assert!(cluster.entries.len() < 40, "{} entries", cluster.entries.len());
}

#[test]
fn the_largest_jobs_fit_in_a_plan() {
    let mut cluster = Cluster::with_agents(&[9]);
    let script = "x".repeat(130_000);
    for name in ["a", "b", "c"] {
        cluster.apply(name, json!({"instances": 2, "task": {"args": [script, script, script, script]}}));
    }
    cluster.settle();
    assert_eq!(cluster.live().len(), 6);
}

#[test]
fn a_job_whose_name_and_uid_resemble_a_deleted_one_has_tasks_of_its_own() {
    for has_ended in [false, true] {
        let mut cluster = Cluster::with_agents(&[9]);
        cluster.apply("j", json!({}));
        cluster.settle();
        let mut job = cluster.find::<Job>("j").unwrap();
        cluster.remove(&job);
        cluster.settle();
        if has_ended {
            cluster.obey_stops();
        }
        job.metadata.uid.replace_range(24.., "000000000000");
        job.status = JobStatus::default();
        cluster.put(&job);
        cluster.settle();
        assert_eq!(cluster.history.len(), 2);
        cluster.obey_stops();
        cluster.settle();
        cluster.finish([0], Completed);
        assert_eq!(cluster.status("j").phase, Phase::Succeeded);
    }
}
