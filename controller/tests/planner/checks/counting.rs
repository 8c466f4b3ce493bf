//! What must hold of the budgets of a Job that is no gang.

use std::collections::{BTreeMap, BTreeSet};

use crds::{Fault, Job, Phase, Reason, Task, TaskState};

use super::of_job;
use crate::cluster::Cluster;

/// Each ending of the current run is counted once, to the right budget, and a success is final.
pub fn check_counting(cluster: &Cluster, job: &Job) {
    let mut tasks = of_job(job, cluster.history.values());
    tasks.retain(|task| task.spec.run == job.status.run);
    let failures = job.status.failures;
    let with_fault = tasks.iter().filter(|task| task.status.fault.is_some()).count();
    assert_eq!((failures.counted + failures.uncounted) as usize, with_fault);

    let charged: Vec<_> =
        tasks.iter().copied().filter(|it| it.status.fault == Some(Fault::Workload)).collect();
    let refunded =
        charged.len().checked_sub(failures.counted as usize).expect("the user is charged too much");
    check_refunds(job, &tasks, refunded);
    check_budgets(job, &charged);

    let successes =
        tasks.iter().filter(|it| it.status.state == TaskState::Succeeded && !job.spec.is_service());
    for success in successes.map(|task| &task.spec) {
        assert!(
            !tasks.iter().any(|it| it.spec.instance == success.instance && it.spec.attempt > success.attempt)
        );
    }
}

fn failed_to_launch(task: &Task) -> bool {
    task.status.reasons.contains_reason(Reason::LaunchFailed)
}

/// A refund takes a start on another agent. Where only one agent fails to launch, that is enough.
fn check_refunds(job: &Job, tasks: &[&Task], refunded: usize) {
    let has_succeeded = |task: &Task| task.status.state == TaskState::Succeeded;
    let started = || tasks.iter().filter(|task| has_succeeded(task) || task.status.started_at.is_some());
    let failed = || tasks.iter().filter(|task| failed_to_launch(task));
    let due = || failed().filter(|task| started().any(|other| other.spec.agent != task.spec.agent));
    assert!(refunded <= due().count(), "{} has a refund without evidence", job.metadata.name);

    let may_halt = job.spec.deadline.is_some() || job.spec.max_failed_instances.is_some();
    let agents: BTreeSet<_> = failed().map(|task| &task.spec.agent).collect();
    if agents.len() == 1 && !(may_halt && job.status.phase == Phase::Failed) {
        let is_forgotten = |Task { spec, .. }: &Task| {
            started().any(|it| {
                has_succeeded(it) && (it.spec.instance, &it.spec.agent) == (spec.instance, &spec.agent)
            })
        };
        let owed = due().filter(|task| !is_forgotten(task)).count();
        assert!(refunded >= owed, "{} has {refunded} of {owed} refunds", job.metadata.name);
    }
}

/// No instance fails before it has had its attempts, and no command that fails is started more often.
fn check_budgets(job: &Job, charged: &[&Task]) {
    let Some(most) = job.spec.max_failures().map(|most| most as usize) else { return };
    let mut by_instance = BTreeMap::<u32, Vec<&Task>>::new();
    charged.iter().for_each(|task| by_instance.entry(task.spec.instance).or_default().push(task));
    let spent = by_instance.values().filter(|tasks| tasks.len() >= most).count();
    assert!(job.status.failed as usize <= spent, "{} fails too soon", job.metadata.name);
    let ran = |tasks: &Vec<&Task>| tasks.iter().filter(|task| !failed_to_launch(task)).count();
    assert!(by_instance.values().all(|tasks| ran(tasks) <= most), "{} runs too often", job.metadata.name);
    let explained: u32 = job.status.causes.iter().map(|cause| cause.count).sum();
    assert_eq!(explained, job.status.failed);
}
