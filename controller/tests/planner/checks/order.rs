//! What must hold of CronJobs and of `after`, judged by the stored objects alone.

use std::collections::{BTreeMap, BTreeSet};

use crds::{ConcurrencyPolicy, CronJob, Job, Phase, Reason, Resource, Task, Time};
use jiff::SignedDuration;
use muster_controller::Plan;
use records::keys;
use store::Key;

use crate::cluster::Cluster;

/// What the plans that landed have done.
#[derive(Default)]
pub struct Past {
    /// A CronJob's uid, and a time that it has made a Job for.
    pub times: BTreeSet<(String, Time)>,
    /// By the uid of a Job, that of the CronJob that made it.
    makers: BTreeMap<String, String>,
    /// The keys under which a Job has succeeded, or a Service has been ready.
    fulfilled: BTreeSet<Key>,
}

fn written<R: Resource>(plan: &Plan) -> impl Iterator<Item = R> {
    let writes = plan.txn.writes().iter().filter(|write| write.key.starts_with(R::PLURAL));
    writes.filter_map(|write| Some(serde_json::from_slice(write.value.as_ref()?).unwrap()))
}

fn is_fulfilled(job: &Job) -> bool {
    job.status.phase == Phase::Succeeded || (job.status.phase == Phase::Running && job.status.is("Ready"))
}

fn dependencies(job: &Job) -> impl Iterator<Item = Key> {
    let names = job.spec.after.iter().map(|dependency| job.name_in(dependency).unwrap());
    names.map(|name| keys::object(Job::PLURAL, job.metadata.namespace.as_deref(), &name))
}

/// But for those that are deleted and held by a finalizer.
fn jobs_of<'a>(cron: &CronJob, jobs: &'a [Job]) -> Vec<&'a Job> {
    let is_own = |job: &&Job| job.metadata.owner_references.iter().any(|it| it.uid == cron.metadata.uid);
    jobs.iter().filter(is_own).filter(|job| job.metadata.deletion_timestamp.is_none()).collect()
}

fn has_finished(job: &Job) -> bool {
    job.status.phase.is_finished() && Some(job.status.observed_generation) == job.metadata.generation
}

impl Past {
    /// For a plan that is about to land.
    pub fn check_plan(&mut self, cluster: &Cluster, plan: &Plan) {
        let jobs = cluster.all::<Job>();
        for job in written::<Job>(plan) {
            if !cluster.entries.contains_key(&keys::of(&job)) {
                self.check_new_job(&job, &jobs, cluster, plan);
            }
            if is_fulfilled(&job) {
                self.fulfilled.insert(keys::of(&job));
            }
        }
        for task in written::<Task>(plan).filter(|task| !cluster.entries.contains_key(&keys::of(task))) {
            let job = jobs.iter().find(|job| job.metadata.uid == records::owner_uid(&task)).unwrap();
            let unmet = dependencies(job).find(|key| !self.fulfilled.contains(key));
            assert_eq!(unmet, None, "{} starts before its dependency", task.metadata.name);
        }
    }

    fn check_new_job(&mut self, job: &Job, jobs: &[Job], cluster: &Cluster, plan: &Plan) {
        let name = &job.metadata.name;
        let maker = &job.metadata.owner_references[0].uid;
        let cron = cluster.all::<CronJob>().into_iter().find(|cron| cron.metadata.uid == *maker).unwrap();
        let time = job.scheduled_time().unwrap();
        assert!(!cron.spec.suspend && time <= cluster.now(), "{name} is not due");
        assert!(self.times.insert((maker.clone(), time)), "{name} is made twice");

        let mut active = jobs_of(&cron, jobs).into_iter().filter(|job| !has_finished(job));
        let is_deleted = |job: &Job| plan.txn.writes().iter().any(|write| write.key == keys::of(job));
        let is_earlier = |task: &Task| self.makers.get(records::owner_uid(task)) == Some(maker);
        let overlaps = cluster.live().iter().any(is_earlier);
        let is_allowed = match cron.spec.concurrency_policy {
            ConcurrencyPolicy::Forbid => active.next().is_none() && !overlaps,
            ConcurrencyPolicy::Replace => active.all(is_deleted) && !(overlaps && job.spec.exclusive),
            _ => true,
        };
        assert!(is_allowed, "{name} is made against {}", cron.spec.concurrency_policy);
        self.makers.insert(job.metadata.uid.clone(), maker.clone());
    }
}

/// What holds once there is nothing left to plan.
pub fn check_order_at_rest(cluster: &Cluster) {
    let jobs = cluster.all::<Job>();
    for cron in cluster.all::<CronJob>() {
        check_schedule(&cron, cluster.now());
        let is_awaited = |job: &&Job| jobs.iter().flat_map(dependencies).any(|key| key == keys::of(*job));
        let kept = jobs_of(&cron, &jobs).into_iter().filter(|job| has_finished(job) && !is_awaited(job));
        assert!(kept.count() <= cron.spec.keep_jobs as usize, "{} keeps too many Jobs", cron.metadata.name);
    }
    for job in &jobs {
        let mut others = dependencies(job).map(|key| jobs.iter().find(|other| keys::of(*other) == key));
        let has_cause = match job.status.reasons.first().map(|link| link.reason) {
            Some(Reason::WaitingForDependency) => others.any(|other| !other.is_some_and(is_fulfilled)),
            Some(Reason::DependencyFailed) => {
                others.any(|other| other.is_none_or(|other| other.status.phase == Phase::Failed))
            }
            _ => true,
        };
        assert!(has_cause, "{} is wrong to say {}", job.metadata.name, job.status.reasons.in_full());
    }
}

/// Every generated schedule has a time in any two minutes.
fn check_schedule(cron: &CronJob, now: Time) {
    let CronJob { metadata, spec, status, .. } = cron;
    assert_eq!(Some(status.observed_generation), metadata.generation);
    assert_eq!(status.next_schedule_time.is_none(), spec.suspend);
    let Some(next) = status.next_schedule_time else { return };
    let may_wait = spec.concurrency_policy == ConcurrencyPolicy::Forbid
        || status.reasons.contains_reason(Reason::StillRunning);
    assert!(next > now || may_wait, "{} has missed {next}", metadata.name);
    let is_near = next.0.duration_since(now.0).abs() <= SignedDuration::from_mins(2);
    assert!(is_near, "{} is at {next}, and it is {now}", metadata.name);
}
