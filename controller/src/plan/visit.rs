//! One look at one Job: the steps, in order.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use crds::{Failures, JobStatus, Time};
use jiff::Timestamp;
use records::keys;
use store::Key;

use super::{
    causes,
    draft::{Draft, Room},
    fairness::Allowance,
    runs,
    set_aside::Aside,
    status::{Findings, Tally},
    suspects,
};
use crate::{
    State,
    state::{Agenda, Crons, Fleet, Inputs, JobEntry, Jobs, Progress, Reader, Run, StoredJob, Subject, Uid},
};

/// A bound on a Job's status, and another on its [`Run`].
const STATUS_BYTES: usize = 64 * 1024;
const RUN_BYTES: usize = 32 * 1024;
/// What causes and suspects can add to the two.
const BLAME_BYTES: usize = 160 * 1024;

pub struct Visit<'a> {
    pub entry: &'a mut JobEntry,
    /// Every Job but this one.
    pub others: &'a mut Jobs,
    pub owners: &'a mut HashMap<Key, Uid>,
    pub fleet: &'a mut Fleet,
    pub inputs: &'a Inputs,
    pub reader: &'a mut Reader,
    pub set_aside: &'a BTreeSet<Subject>,
    pub crons: &'a mut Crons,
    pub agenda: &'a mut Agenda,
    pub draft: &'a mut Draft,
    pub now: Timestamp,
    pub listened: Duration,
    pub agent_timeout: Duration,
    pub allowance: Allowance,
    pub changed_shards: BTreeSet<u32>,
    /// Set by a step that ran out of room.
    pub cut_short: bool,
}

impl<'a> Visit<'a> {
    pub fn new(
        state: &'a mut State,
        entry: &'a mut JobEntry,
        allowance: Allowance,
        draft: &'a mut Draft,
    ) -> Self {
        let State {
            jobs: others,
            owners,
            fleet,
            inputs,
            reader,
            set_aside,
            crons,
            agenda,
            clock,
            agent_timeout,
            ..
        } = state;
        let (now, changed_shards, cut_short) = (clock.wall, BTreeSet::new(), false);
        Self {
            entry,
            others,
            owners,
            fleet,
            inputs,
            reader,
            set_aside,
            crons,
            agenda,
            draft,
            now,
            listened: clock.listened,
            agent_timeout: *agent_timeout,
            allowance,
            changed_shards,
            cut_short,
        }
    }

    /// Returns whether the plan had room for everything.
    pub fn perform(mut self, aside: Option<Aside>) -> bool {
        let (uid, writes_before) = (self.entry.turn.uid.clone(), self.draft.writes());
        let mut job = self.entry.job.take();
        match (&mut job, aside) {
            (Some(job), None) => self.reconcile(job),
            (Some(job), Some(aside)) if !aside.is_mute => self.leave_aside(job, aside.reasons),
            (None, None) => self.clear_away(),
            (_, Some(_)) => {}
        }
        self.entry.job = job;
        self.draft.attribute(&Subject::Job(uid.clone()));
        if self.draft.writes() > writes_before {
            self.draft.written.insert(uid.clone());
        }
        self.draft.visited.push(uid);
        !self.cut_short
    }

    /// Whether there is this much room. If not, the visit is cut short.
    pub fn claim(&mut self, room: Room) -> bool {
        let available = self.draft.has(room);
        self.cut_short |= !available;
        available
    }

    /// Asks for another visit at this time, if it is still to come.
    pub fn wake_at(&mut self, at: Option<Timestamp>) {
        if let Some(at) = at.filter(|at| *at > self.now) {
            self.agenda.wake_at(&self.entry.turn, at);
        }
    }

    fn reconcile(&mut self, job: &mut StoredJob) {
        let has_failures = self.entry.run.as_ref().is_some_and(|run| run.failures != Failures::default());
        let blame_bytes =
            if has_failures || !self.entry.tasks.uncounted.is_empty() { BLAME_BYTES } else { 0 };
        let closing_writes = Room::update(job.bytes + STATUS_BYTES + blame_bytes).and(Room::put(RUN_BYTES));
        let is_unseen = Some(job.object.status.observed_generation) != job.object.metadata.generation;
        let may_begin_run = is_unseen || self.entry.run.as_ref().is_none_or(Run::is_held_over);
        if !self.claim(closing_writes.and(Room::put(if may_begin_run { job.bytes } else { 0 }))) {
            return;
        }
        self.draft.reserved = closing_writes;
        let writes_before = self.draft.writes();

        let (mut run, blocker) = self.current_run(job, may_begin_run);
        let spec = &job.object.spec;
        let mut progress = self.entry.progress.remove(&run.first).unwrap_or_default();
        self.count_endings(spec, &mut run, &mut progress);
        self.review_gang(spec, &mut run);
        let undecided = self.give_refunds(spec, &mut run, &mut progress);
        self.entry.suspects = suspects::find(&run, &progress, &self.entry.tasks);
        let mut tally = Tally::of(spec, &run, &progress, &self.entry.tasks);
        tally.reopen(&undecided);
        if self.entry.tasks.uncounted.is_empty()
            && runs::keep_time(spec, &mut run, &tally, blocker.as_ref(), self.now)
        {
            self.entry.tasks.mark_live_unexamined();
        }
        self.wake_at(runs::deadline(spec, &run));
        self.stop_tasks(&job.object, &mut run);
        self.drop_surplus(spec.keep_tasks, run.number);
        self.drop_peers_unless(spec.gang);
        let wait = self.start_instances(
            job,
            &mut run,
            &progress,
            &tally,
            blocker.is_some() || !undecided.is_empty(),
        );
        let service = self.follow_rollout(spec, &mut run, blocker.is_some());

        let causes = causes::listed(&run, &progress, &tally.failed);
        let suspects = suspects::listed(&self.entry.suspects, &run.evidence);
        let findings = Findings { tally, blocker, wait, service, causes, suspects };
        let status =
            findings.into_status(&job.object, &run, &self.entry.tasks, Time::whole_seconds(self.now));
        self.draft.reserved = Room::default();
        self.save(run, progress);
        if status != job.object.status {
            self.write_status(job, status);
        } else if self.draft.writes() > writes_before {
            self.draft.txn.check(job.key.clone(), Some(job.version));
        }
    }

    pub fn write_status(&mut self, job: &mut StoredJob, status: JobStatus) {
        let before = std::mem::replace(&mut job.object.status, status);
        let stored = records::encode(&job.object);
        job.bytes = stored.len();
        self.draft.update(&job.key, job.version, stored);
        self.tell_dependents(job, &before);
        if (before.phase, before.run) != (job.object.status.phase, job.object.status.run) {
            self.crons.touch_owner(&job.object);
        }
    }

    fn save(&mut self, run: Run, mut progress: Progress) {
        let uid = &self.entry.turn.uid;
        for &shard in &self.changed_shards {
            self.draft.txn.put(keys::progress(uid, run.first, shard), records::encode(&progress.save(shard)));
        }
        if !progress.shards.is_empty() {
            self.entry.progress.insert(run.first, progress);
        }
        if self.entry.run.as_ref() != Some(&run) {
            self.draft.txn.put(keys::run(uid), records::encode(&run));
            self.entry.run = Some(run);
        }
    }
}
