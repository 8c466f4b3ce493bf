//! Deciding. A plan is one transaction; what does not fit in it waits for the next.
//!
//! The planner changes its [`State`] as it writes, as if the plan had landed. If it does not land,
//! [`State::undo`] reads the written keys back from the store.

mod after;
mod causes;
mod clock;
mod conditions;
mod count;
mod cron;
mod draft;
mod fairness;
mod gang;
mod leases;
mod losses;
mod new_task;
mod overtaken;
mod place;
mod preempt;
mod publish;
mod quota_victims;
mod refund;
mod rollout;
mod runs;
mod search;
mod set_aside;
mod shortage;
mod status;
mod stop;
mod suspects;
mod tidy;
mod turns;
mod visit;

use std::mem;

use jiff::Timestamp;
use store::{Entry, Key, Txn};

use self::draft::Draft;
pub use self::draft::Limits;
pub(crate) use self::losses::Launches;
use crate::{
    State,
    state::{Subject, Uid},
};

pub struct Plan {
    /// It leaves room for one more check and one more small write.
    pub txn: Txn,
    visited: Vec<Uid>,
    examined: Vec<Key>,
    subjects: Vec<Subject>,
}

impl State {
    /// The next writes. `None` means that nothing is left to do until something changes or a timer is due.
    pub fn plan(&mut self) -> Option<Plan> {
        self.plan_within(Limits::default())
    }

    pub fn plan_within(&mut self, limits: Limits) -> Option<Plan> {
        let mut draft = Draft { limits, is_solo: self.refusals.solo_plans > 0, ..Draft::default() };
        self.refusals.solo_plans = self.refusals.solo_plans.saturating_sub(1);
        self.review_set_aside();
        self.fleet.find_silent(self.clock.listened, self.agent_timeout);
        self.find_expired_launches();
        // Losses get a plan to themselves, so that each ending is stored before its Task can be dropped.
        self.mark_lost_tasks(&mut draft);
        // So do CronJobs, which write the keys of Jobs.
        if draft.is_empty() {
            self.visit_cron_jobs(&mut draft);
        }
        if draft.is_empty() {
            self.publish(&mut draft);
            self.visit_jobs(&mut draft);
        }
        self.schedule_publishing();
        if mem::take(&mut self.fleet.changed) {
            self.agenda.schedule_refresh(self.clock.wall);
        }
        draft.finish(&self.reader)
    }

    /// When a backoff, a deadline, a schedule or a delayed status is next due.
    pub fn next_timer(&self) -> Option<Timestamp> {
        let drain = self.fleet.drains.first().map(|(at, _)| *at);
        [self.agenda.next_timer(), self.crons.next_timer(), self.fleet.publish_at, drain]
            .into_iter()
            .flatten()
            .min()
    }

    /// Forgets a plan that did not land, or may not have. `stored` reads a key's current entry.
    pub fn undo(&mut self, plan: &Plan, stored: impl Fn(&str) -> Option<Entry>) {
        for write in plan.txn.writes() {
            self.apply(&write.key, stored(&write.key).as_ref());
        }
        for key in &plan.examined {
            if let Some(job) = self.owners.get(key).and_then(|uid| self.jobs.get_mut(uid)) {
                job.tasks.mark_unexamined(key);
            }
        }
        for job in plan.visited.iter().filter_map(|uid| self.jobs.get(uid)) {
            self.agenda.touch(&job.turn);
        }
    }
}
