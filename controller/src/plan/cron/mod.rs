//! CronJobs: makes the Job for the latest time that is due, and deletes old ones.
//!
//! `status.nextScheduleTime` is the only memory. It moves on in the transaction that makes the Job, so no
//! time gets two.

mod decide;
mod earlier;
mod times;

use std::collections::HashSet;

use crds::{Job, Time};
use records::keys;
use store::{Entry, Key, Version};

pub use self::times::is_far_ahead;
use self::{decide::Decision, earlier::Leftovers};
use super::draft::{Draft, Room};
use crate::{State, state::Subject};

/// A bound on what a CronJob's status, or a Job's metadata, adds to the CronJob's size.
const ADDED_BYTES: usize = 4096;

impl State {
    pub(super) fn visit_cron_jobs(&mut self, draft: &mut Draft) {
        self.crons.wake(self.clock.wall);
        let leftovers = Leftovers::default();
        let mut written = HashSet::new();
        for key in self.crons.changed.iter().cloned().collect::<Vec<_>>() {
            let aside = self.cron_job_aside(&key);
            let decision = self.crons.all.get(&key).and_then(|cron| match aside {
                Some(aside) => (!aside.is_mute).then(|| Decision::only_says(&cron.object, aside.reasons)),
                None => self.decide(&key, cron, &leftovers),
            });
            if let Some(decision) = decision {
                // A name that one CronJob frees can be another's next, and a plan writes each key once.
                let jobs = decision.jobs();
                if jobs.iter().any(|job| written.contains(job)) {
                    continue;
                }
                written.extend(jobs);
                let (had_room, subject) =
                    (self.carry_out(&key, decision, draft), Subject::Object(key.clone()));
                draft.attribute(&subject);
                if !had_room {
                    if draft.is_empty() {
                        self.refuse_oversized(subject);
                    }
                    return;
                }
            }
            // A visit's own writes are no news to it.
            self.crons.changed.remove(&key);
        }
    }

    /// Returns `false` for lack of room.
    fn carry_out(&mut self, key: &Key, decision: Decision, draft: &mut Draft) -> bool {
        let Some(cron) = self.crons.all.get_mut(key) else { return true };
        cron.departed_success.take_if(|at| is_far_ahead(*at, self.clock.wall));
        let version = cron.version;
        let one = Room::update(cron.bytes + ADDED_BYTES);
        if !draft.has(one.and(one)) {
            return false;
        }
        let writes_before = draft.writes();
        draft.reserved = Room::update(0);
        let has_room = decision.delete.iter().all(|job| self.delete_job(job, draft));
        draft.reserved = Room::default();
        let has_room = has_room && draft.has(one.and(one));

        if let Some(job) = decision.create.filter(|_| has_room) {
            tracing::debug!(job = job.metadata.name, "a scheduled time has come");
            self.write_job(&keys::of(&job), None, Some(&job), draft);
            if let Some(entry) = self.jobs.get_mut(job.metadata.uid.as_str()) {
                entry.stray_lease = decision.stray_lease;
            }
        }
        match self.crons.all.get_mut(key).filter(|cron| has_room && cron.object.status != decision.status) {
            Some(cron) => {
                cron.object.status = decision.status;
                let stored = records::encode(&cron.object);
                cron.bytes = stored.len();
                draft.update(key, version, stored);
                self.agenda.announce(key);
            }
            None if draft.writes() > writes_before => drop(draft.txn.check(key.clone(), Some(version))),
            None => {}
        }
        decision.kept_for.into_iter().for_each(|waiter| self.crons.keep_for(key, waiter));
        self.crons.set_timer(key, decision.wake_at);
        has_room
    }

    /// Returns `false` for lack of room.
    fn delete_job(&mut self, key: &Key, draft: &mut Draft) -> bool {
        let Some((_, job)) = self.job_at(key) else { return true };
        let mut held = (!job.object.metadata.finalizers.is_empty()).then(|| (*job.object).clone());
        if !draft.has(Room::update(if held.is_some() { job.bytes } else { 0 })) {
            return false;
        }
        held.iter_mut()
            .for_each(|it| it.metadata.deletion_timestamp = Some(Time::whole_seconds(self.clock.wall)));
        self.write_job(key, Some(job.version), held.as_ref(), draft);
        true
    }

    fn write_job(&mut self, key: &Key, version: Option<Version>, job: Option<&Job>, draft: &mut Draft) {
        let value = job.map(|job| self.reader.restore(key, records::encode(job)));
        let entry = value.map(|value| Entry { key: key.clone(), value, version: 0 });
        draft.txn.check(key.clone(), version);
        match &entry {
            Some(entry) => draft.txn.put(key.clone(), entry.value.clone()),
            None => draft.txn.delete(key.clone()),
        };
        self.apply(key, entry.as_ref());
    }
}
