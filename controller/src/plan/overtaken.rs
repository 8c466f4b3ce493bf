//! Keeps room for a Job that smaller or older work goes on overtaking. Nothing is stopped for it.
//!
//! Room is kept only where nothing but the overtakers is in the way. Beside tasks that were there before
//! the Job, which may run for days, small work still fills the gaps.

use crds::Time;
use jiff::SignedDuration;
use records::keys;
use store::Key;

use super::{clock, visit::Visit};
use crate::{
    amounts::Amounts,
    clearing::{self, Goal, Unit},
    fit::Demand,
    quota,
    state::{Promise, Run, StoredJob, TaskEntry, Uid},
};

/// How long a Job may be overtaken.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
/// Only so many of a namespace's waiting Jobs, at each priority, are timed. That bounds the cost of a long
/// queue, and how much a namespace can gain over its fair share.
const FRONT_OF_LINE: usize = 16;

impl Visit<'_> {
    pub fn note_waiting(&self, run: &mut Run) {
        if run.waiting_since.is_none() && self.agenda.is_among_first(&self.entry.turn, FRONT_OF_LINE) {
            run.waiting_since = Some(Time::whole_seconds(self.now));
        }
    }

    /// Room for one instance, or for a whole gang.
    pub fn claim_if_overtaken(&mut self, job: &StoredJob, demand: &Demand, run: &Run) -> Option<Promise> {
        let since = run.waiting_since?;
        let patient_until = since.0.checked_add(PATIENCE).ok()?;
        if self.now < patient_until {
            self.wake_at(Some(patient_until));
            return None;
        }
        // The choice of agents stands for as long again as the Job had waited. So one with a long task in
        // the way is given up, and yet some choice outlasts tasks of any length.
        let review_at =
            |chosen: Time| chosen.0.checked_add(chosen.0.duration_since(since.0).max(PATIENCE)).ok();
        let chosen_at = self.entry.promise().and_then(|promise| promise.chosen_at);
        let chosen_at = chosen_at.filter(|at| !clock::is_ahead(at.0, self.now));
        let standing = chosen_at.filter(|at| review_at(*at).is_none_or(|review| self.now < review));

        let mut units = self.overtakers(job, since);
        let mut own = Amounts::default();
        for unit in &mut units {
            let (key, task) = unit.tasks[0];
            // A task that has outlasted the last choice may be a long one.
            unit.priority = (Some(task.placed_at) <= chosen_at).into();
            if keys::namespace_of(key) == job.namespace() {
                own.add(&task.held);
            }
        }
        if units.is_empty() || quota::allows(demand, self.fleet, &own) < job.together() {
            return None;
        }
        let (before, stay) = (self.entry.promise(), standing.is_some());
        let goal = Goal { instances: job.together(), whole: true, before, stay, most_units: usize::MAX };
        let agents = clearing::find(demand, self.fleet, &units, &goal)?.agents;
        let chosen_at = standing.unwrap_or(Time::whole_seconds(self.now));
        self.wake_at(review_at(chosen_at));
        Some(self.promise(job, demand, agents, Some(chosen_at)))
    }

    /// The Batch tasks that started while the Job waited. One of another namespace that is no smaller won
    /// its room fairly.
    fn overtakers(&self, job: &StoredJob, since: Time) -> Vec<Unit<'_>> {
        let (own_priority, whole) = (job.object.spec.priority, job.wanted.times(job.together()));
        let mut units = Vec::new();
        for (priority, uid) in self.fleet.busy.range(..(own_priority.saturating_add(1), Uid::default())) {
            let Some(entry) = self.others.get(uid) else { continue };
            if entry.run.as_ref().is_some_and(|run| run.rollout.is_some()) {
                continue;
            }
            let is_rival = *priority == own_priority && *entry.turn.namespace != *job.namespace();
            let overtook = |(_, task): &(&Key, &TaskEntry)| {
                task.placed_at > since && !task.stopping && !(is_rival && task.held.covers(&whole))
            };
            let unit = |task| Unit { job: uid, priority: 0, tasks: vec![task], doomed: false };
            units.extend(entry.tasks.live().filter(overtook).map(unit));
        }
        units
    }
}
