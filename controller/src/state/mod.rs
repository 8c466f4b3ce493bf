//! What the planner knows: an index of the store, updated one change at a time.

mod accounts;
mod agenda;
mod brake;
mod cause;
mod crons;
mod evidence;
mod fleet;
mod gang;
mod inputs;
mod job;
mod progress;
mod promise;
mod reader;
mod refusals;
mod run;
mod tasks;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use crds::{ConfigMap, InputKind, Job, Quota, Secret, Task};
use jiff::Timestamp;
use protocol::Sighting;
use records::keys::{self, Parsed};
use store::{Change, Entry, Key, Version};

use self::accounts::StoredQuota;
pub(crate) use self::{
    accounts::{Account, Accounts},
    agenda::{Agenda, Need, Turn},
    cause::{Cause, message_of},
    crons::{Crons, StoredCron, cron_owner},
    evidence::{AgentHash, Evidence, Streak},
    fleet::{Fleet, Member},
    gang::{Gang, Stage},
    inputs::Inputs,
    job::{JobEntry, StoredJob},
    progress::{Progress, Tries},
    promise::{Promise, Rank},
    reader::Reader,
    refusals::{Refusals, Subject},
    run::{Rollout, Run, Setback, Verdict},
    tasks::{JobTasks, TaskEntry, decrement},
};
use crate::plan::Launches;

/// A Job's uid.
pub(crate) type Uid = Arc<str>;
pub(crate) type Jobs = BTreeMap<Uid, Box<JobEntry>>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub wall: Timestamp,
    /// How long the controller has been able to hear agents. Their silence is measured on this.
    pub listened: Duration,
}

pub struct State {
    pub(crate) clock: Clock,
    pub(crate) agent_timeout: Duration,
    /// When this planner started, on the listening clock.
    pub(crate) started: Duration,
    pub(crate) jobs: Jobs,
    /// The Job that the key of each Job and Task belongs to. An unreadable Job has the empty uid.
    pub(crate) owners: HashMap<Key, Uid>,
    pub(crate) fleet: Fleet,
    pub(crate) inputs: Inputs,
    pub(crate) crons: Crons,
    pub(crate) agenda: Agenda,
    pub(crate) launches: Launches,
    pub(crate) reader: Reader,
    pub(crate) refusals: Refusals,
    /// The Jobs and CronJobs that were set aside at their last visit.
    pub(crate) set_aside: BTreeSet<Subject>,
}

impl State {
    pub fn new(agent_timeout: Duration, clock: Clock) -> Self {
        let (jobs, owners, fleet, inputs, crons, agenda, launches, reader, refusals, set_aside) =
            Default::default();
        Self {
            clock,
            agent_timeout,
            started: clock.listened,
            jobs,
            owners,
            fleet,
            inputs,
            crons,
            agenda,
            launches,
            reader,
            refusals,
            set_aside,
        }
    }

    /// For a controller that follows another, which may have granted any lease just before.
    pub fn take_over(entries: &[Entry], agent_timeout: Duration, clock: Clock) -> Self {
        let mut state = Self::new(agent_timeout, clock);
        entries.iter().for_each(|entry| state.apply(&entry.key, Some(entry)));
        state.jobs.values_mut().for_each(|job| job.stray_lease = Some(clock.listened));
        state.fleet.await_returns(clock.listened);
        state
    }

    pub fn set_clock(&mut self, clock: Clock) {
        let before = std::mem::replace(&mut self.clock, clock);
        self.reset_timers_if_behind(before.wall);
    }

    pub fn observe(&mut self, agent: &str, sighting: Sighting) {
        self.fleet.observe(agent, sighting, self.clock.listened);
    }

    /// Takes in what the store now holds under a key.
    pub fn apply(&mut self, key: &Key, entry: Option<&Entry>) {
        let (reader, exists) = (&mut self.reader, entry.is_some());
        match keys::parse(key) {
            Some(Parsed::Job) => self.apply_job(key, entry),
            Some(Parsed::Task) => self.apply_task(key, entry),
            Some(Parsed::Agent { name }) => {
                let agent = reader.read_to_rewrite(key, entry).zip(entry.map(|entry| entry.version));
                self.fleet.apply(name, agent, reader.unreadable(key).is_some(), self.clock.listened);
            }
            Some(Parsed::CronJob) => {
                self.crons.apply(key, entry.zip(reader.read_to_rewrite(key, entry)));
                self.set_aside.remove(&Subject::Object(key.clone()));
                self.agenda.announce(key);
            }
            Some(Parsed::Quota) => self.apply_quota(key, entry),
            Some(Parsed::Peers { job_uid }) => {
                self.edit_records(job_uid, exists, |job| job.has_peers = exists)
            }
            Some(Parsed::Promise { job_uid }) => {
                let promise = reader.read_to_rewrite(key, entry);
                self.edit_records(job_uid, exists, |_| {});
                if let Some(job) = self.jobs.get_mut(job_uid) {
                    job.set_promise(promise, &mut self.fleet);
                }
            }
            Some(Parsed::Input(kind)) => {
                let values = match kind {
                    InputKind::ConfigMap => reader.read(key, entry).map(ConfigMap::into_values),
                    InputKind::Secret => reader.read(key, entry).map(Secret::into_values),
                };
                self.inputs.apply(key, values.map(|values| values.into_keys().collect()));
                self.agenda.announce(key);
            }
            Some(Parsed::Run { job_uid }) => {
                let run = reader.read_to_rewrite(key, entry);
                self.edit_records(job_uid, exists, |job| job.run = run);
            }
            Some(Parsed::Template { job_uid, run }) => {
                let template = reader.read(key, entry);
                self.edit_records(job_uid, exists, |job| {
                    job.templates.remove(&run);
                    job.templates.extend(template.map(|template| (run, template)));
                });
            }
            Some(Parsed::Progress { job_uid, first_run, shard: index }) => {
                let shard = reader.read_to_rewrite(key, entry);
                self.edit_records(job_uid, exists, |job| job.load_shard(first_run, index, shard));
            }
            Some(Parsed::Sequence) | None => {}
        }
    }

    /// Puts with versions in `own` are the last plan's, which the state already has.
    pub fn follow(&mut self, change: &Change, own: &Range<Version>) {
        if change.after.is_some() && own.contains(&change.version) {
            self.confirm(&change.key, change.version);
        } else {
            self.apply(&change.key, change.entry().as_ref());
        }
    }

    /// Takes in the version that the store gave to one of the last plan's own puts.
    pub fn confirm(&mut self, key: &Key, version: Version) {
        let job = self.owners.get(key).and_then(|uid| self.jobs.get_mut(uid)).map(Box::as_mut);
        match (keys::parse(key), job) {
            (Some(Parsed::Task), Some(job)) => job.tasks.confirm(key, version),
            (Some(Parsed::Job), Some(JobEntry { job: Some(job), .. })) => job.version = version,
            (Some(Parsed::Agent { name }), _) => self.fleet.confirm(name, version),
            (Some(Parsed::CronJob), _) => {
                self.crons.all.get_mut(key).into_iter().for_each(|it| it.version = version)
            }
            (Some(Parsed::Quota), _) => {
                self.fleet.accounts.quota_mut(key).into_iter().for_each(|(it, _)| it.version = version);
            }
            _ => {}
        }
    }

    /// The entry of the Job under a key.
    pub(crate) fn job_at(&self, key: &str) -> Option<(&JobEntry, &StoredJob)> {
        let entry = self.jobs.get(self.owners.get(key)?)?;
        Some((entry, entry.job.as_ref()?))
    }

    /// The entry for a uid, which is due a visit if it is new.
    fn entry(&mut self, uid: &str) -> &mut JobEntry {
        self.jobs.entry(uid.into()).or_insert_with_key(|uid| {
            let entry = JobEntry::new(uid.clone());
            self.agenda.touch(&entry.turn);
            entry.into()
        })
    }

    fn edit_records(&mut self, uid: &str, exists: bool, edit: impl FnOnce(&mut JobEntry)) {
        if exists || self.jobs.contains_key(uid) {
            edit(self.entry(uid));
        }
    }

    fn apply_job(&mut self, key: &Key, entry: Option<&Entry>) {
        let job = entry.zip(self.reader.read_to_rewrite::<Job>(key, entry));
        let job = job.map(|(entry, job)| StoredJob::new(entry, job));
        self.agenda.announce_job(key);
        if let Some(known) = self.owners.remove(key).and_then(|uid| self.jobs.get_mut(&uid)) {
            let is_deleted = job.as_ref().is_none_or(|job| job.object.metadata.uid != *known.turn.uid);
            known.job.iter().for_each(|old| self.crons.disown(key, &old.object, is_deleted));
            if is_deleted {
                known.set_job(None, &mut self.agenda, &mut self.fleet);
            }
        }
        let Some(job) = job else {
            // Its name is taken all the same.
            self.owners.extend(entry.map(|_| (key.clone(), Uid::default())));
            return;
        };
        self.crons.adopt(key, &job.object);
        let uid = self.entry(&job.object.metadata.uid).turn.uid.clone();
        if let Some(entry) = self.jobs.get_mut(&uid) {
            entry.set_job(Some(job), &mut self.agenda, &mut self.fleet);
        }
        self.owners.insert(key.clone(), uid);
    }

    fn apply_quota(&mut self, key: &Key, entry: Option<&Entry>) {
        let quota = entry.zip(self.reader.read_to_rewrite::<Quota>(key, entry));
        let quota = quota.map(|(entry, quota)| StoredQuota { object: quota.into(), version: entry.version });
        self.fleet.accounts.set_quota(key, quota);
        self.fleet.changed = true;
        let namespace = keys::namespace_of(key);
        for job in self.jobs.values_mut().filter(|job| *job.turn.namespace == *namespace) {
            job.cap_priority(&mut self.fleet);
            self.agenda.touch(&job.turn);
        }
    }

    fn apply_task(&mut self, key: &Key, entry: Option<&Entry>) {
        let Some((entry, task)) = entry.zip(self.reader.read::<Task>(key, entry)) else {
            if entry.is_some() {
                if let Some(job) = self.owners.get(key).and_then(|uid| self.jobs.get_mut(uid)) {
                    job.tasks.mark_unreadable(key);
                }
            } else if let Some(job) = self.owners.remove(key).and_then(|uid| self.jobs.get_mut(&uid)) {
                job.tasks.remove(key, &mut self.fleet);
                self.agenda.touch(&job.turn);
            }
            return;
        };
        let uid = self.entry(records::owner_uid(&task)).turn.uid.clone();
        let task = TaskEntry::new(&task, entry.value.clone(), entry.version);
        if let Some(job) = self.jobs.get_mut(&uid) {
            let known = job.tasks.get(key);
            let service = job.job.as_ref().filter(|job| job.object.spec.is_service());
            let readiness_changed = service.is_some() && known.is_some_and(|known| known.ready != task.ready);
            // A report that a Batch task is running changes nothing that the planner decides on, but a refund.
            let is_news = known.is_none_or(|known| known.stage() != task.stage() || known.is_unreadable)
                || readiness_changed;
            let is_news = is_news || (task.has_started && job.awaits_start());
            // A stalled Service shows it as the cause.
            let is_news = is_news
                || service.zip(known).is_some_and(|(_, known)| known.failed_check != task.failed_check);
            if readiness_changed && task.ready && service.is_some_and(|job| job.task().health_check.is_none())
            {
                job.tasks.begin_probation(key, self.clock.wall);
            }
            job.tasks.put(key.clone(), task, &mut self.fleet);
            if is_news {
                job.tasks.mark_unexamined(key);
                self.agenda.touch(&job.turn);
            }
        }
        self.owners.insert(key.clone(), uid);
    }
}
