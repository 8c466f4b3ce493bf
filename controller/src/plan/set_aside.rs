//! Leaves an object that cannot be planned as it is, says why, and goes on with the others.

use std::mem;

use crds::{Chain, Job, Link, Reason, Resource, Task, Time};
use records::{
    Unreadable,
    keys::{self, Parsed},
};
use store::Key;

use super::{Plan, conditions, draft::Room, new_task, visit::Visit};
use crate::{
    State,
    state::{JobEntry, StoredJob, Subject},
};

/// A bound on what the reasons add to a Job, in its chain and in each condition.
const REASONS_BYTES: usize = 32 * 1024;

/// Why an object is set aside.
pub struct Aside {
    pub reasons: Chain,
    /// Whether nothing at all is written for it.
    pub is_mute: bool,
}

impl Aside {
    fn new(reason: Reason, message: String, outlook: &str) -> Self {
        let reasons = Chain::from(Link::new(reason, message)).under(Reason::SetAside, outlook);
        Self { reasons, is_mute: false }
    }
}

impl State {
    /// For a plan that the store can never take, once it has been undone.
    pub fn refuse(&mut self, plan: &Plan, cause: String) {
        self.refusals.note(&plan.subjects, cause, self.clock.listened);
    }

    /// For a subject that could write nothing, although it had a plan to itself.
    pub(super) fn refuse_oversized(&mut self, subject: Subject) {
        let cause = "its writes do not fit in one transaction; make the object smaller";
        self.refusals.note(&[subject], cause.into(), self.clock.listened);
    }

    pub fn objects_set_aside(&self) -> usize {
        self.set_aside.len() + self.refusals.subjects().filter(|it| !self.set_aside.contains(it)).count()
    }

    /// Has everything looked at again that may have come to be set aside, or ceased to be.
    pub(super) fn review_set_aside(&mut self) {
        if mem::take(&mut self.reader.changed) {
            self.jobs.values().for_each(|entry| self.agenda.touch(&entry.turn));
        }
        for subject in self.refusals.end_pauses(self.clock.listened) {
            match subject {
                Subject::Job(uid) => self.jobs.get(&uid).iter().for_each(|it| self.agenda.touch(&it.turn)),
                Subject::Object(key) => self.try_again(key),
            }
        }
    }

    fn try_again(&mut self, key: Key) {
        match keys::parse(&key) {
            Some(Parsed::Agent { name }) => drop(self.fleet.unpublished.insert(name.into())),
            Some(Parsed::CronJob) => drop(self.crons.changed.insert(key)),
            Some(Parsed::Quota) => drop(self.fleet.accounts.unpublished.insert(key)),
            _ => {
                let task = self.owners.get(&key).and_then(|uid| self.jobs.get(uid)?.tasks.get(&key));
                self.fleet.suspect.extend(task.map(|task| task.agent.clone()));
            }
        }
    }

    /// Decides whether a Job is set aside for this visit.
    pub(super) fn job_aside(&mut self, entry: &JobEntry) -> Option<Aside> {
        let subject = Subject::Job(entry.turn.uid.clone());
        let aside = self.refused(&subject).or_else(|| match &entry.job {
            Some(job) => self.with_unreadable_records(job).or_else(|| self.too_new(&job.key)),
            None => self.may_be_unreadable(entry).then(|| Aside { reasons: Chain::default(), is_mute: true }),
        });
        self.note_aside(subject, aside)
    }

    pub(super) fn cron_job_aside(&mut self, key: &Key) -> Option<Aside> {
        let subject = Subject::Object(key.clone());
        let aside = self.refused(&subject).or_else(|| self.too_new(key));
        self.note_aside(subject, aside)
    }

    fn note_aside(&mut self, subject: Subject, aside: Option<Aside>) -> Option<Aside> {
        match aside {
            Some(_) => self.set_aside.insert(subject),
            None => self.set_aside.remove(&subject),
        };
        aside
    }

    fn refused(&self, subject: &Subject) -> Option<Aside> {
        let refusal = self.refusals.holding(subject)?;
        let aside =
            Aside::new(Reason::PlanRefused, refusal.cause.clone(), "it is tried again twice a minute");
        Some(Aside { is_mute: refusal.is_mute, ..aside })
    }

    /// To act on a spec without one of its fields would run something else than was asked for.
    fn too_new(&self, key: &str) -> Option<Aside> {
        let message = format!("the server that leads does not know {}", self.reader.unknown_spec_field(key)?);
        Some(Aside::new(Reason::Unsupported, message, "it goes on once the servers are upgraded"))
    }

    /// Without them, an instance that is running or done would be started again.
    fn with_unreadable_records(&self, job: &StoredJob) -> Option<Aside> {
        if !self.reader.has_unreadable() {
            return None;
        }
        let own = &job.object.metadata;
        let mut tasks = self.reader.unreadable_beneath(keys::prefix(Task::PLURAL, Some(job.namespace())));
        let is_own = |task: &&Unreadable| new_task::job_named_in(&task.key) == Some(&own.name);
        let (unreadable, outlook) = match self.reader.unreadable_records_of(&own.uid).next() {
            Some(record) => (record, "its tasks go on; to start afresh, delete the Job and apply it again"),
            None => (tasks.find(is_own)?, "it goes on once that Task is deleted"),
        };
        Some(Aside::new(Reason::Unreadable, unreadable.to_string(), outlook))
    }

    /// Whether the Tasks and records of an entry without a Job could be those of a Job that is only unreadable.
    fn may_be_unreadable(&self, entry: &JobEntry) -> bool {
        self.reader.unreadable_beneath(keys::prefix(Job::PLURAL, None)).next().is_some()
            && entry.tasks.job_key().is_none_or(|key| self.reader.unreadable(&key).is_some())
    }
}

impl Visit<'_> {
    /// Its tasks go on unless it is deleted, and no room is kept for it.
    pub fn leave_aside(&mut self, job: &mut StoredJob, reasons: Chain) {
        let status_write = Room::update(job.bytes + REASONS_BYTES);
        if !self.claim(status_write) {
            return;
        }
        self.draft.reserved = status_write;
        self.keep_room(None);
        if job.object.metadata.deletion_timestamp.is_some() {
            self.stop_all();
        }
        self.draft.reserved = Room::default();

        let mut status = job.object.status.clone();
        if status.phase.is_finished() && Some(status.observed_generation) == job.object.metadata.generation {
            return;
        }
        (status.reasons, status.fault, status.vetoes) = (reasons, None, Vec::new());
        status.conditions =
            conditions::of_job(&status, false, &status.conditions, Time::whole_seconds(self.now));
        if status != job.object.status {
            self.write_status(job, status);
        }
    }

    /// For a Job that is gone.
    pub fn drop_unreadable_records(&mut self) {
        let records = self.reader.unreadable_records_of(&self.entry.turn.uid);
        for key in records.map(|record| Key::from(&*record.key)).collect::<Vec<_>>() {
            if self.claim(Room::DELETE) {
                self.reader.forget(&key);
                self.draft.txn.delete(key);
            }
        }
    }
}
