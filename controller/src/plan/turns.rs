//! The order of visits: by priority, then the namespace with the least share, then the oldest Job.

use std::mem;

use protocol::explanation::Outlook;

use super::{draft::Draft, fairness::Allowance, visit::Visit};
use crate::{
    State,
    amounts::Amounts,
    fit::Demand,
    quota, sketch,
    state::{Need, Subject, Turn},
};

/// After this many plans in a row have ended with Jobs left over, the one that has been due longest goes
/// first. Otherwise a Job that keeps the controller busy could keep all behind it from being looked at.
const CROWDED_PLANS: u32 = 8;
/// How many instances a Job may start on such a visit, if none of a higher priority is due one.
const OUT_OF_TURN: u32 = 8;

impl State {
    pub(super) fn visit_jobs(&mut self, draft: &mut Draft) {
        self.agenda.wake(self.clock.wall);
        if self.agenda.crowded >= CROWDED_PLANS && self.agenda.forming.is_none() {
            self.agenda.crowded = 0;
            if !self.visit_overdue(draft) {
                return;
            }
        }
        while let Some((turn, allowance)) = self.next_in_turn() {
            if !self.visit(&turn, allowance, draft) {
                self.agenda.crowded += 1;
                return;
            }
        }
        self.agenda.crowded = 0;
    }

    /// Returns whether the plan can take more.
    fn visit_overdue(&mut self, draft: &mut Draft) -> bool {
        let (mut done, last) = (0, self.agenda.arrivals());
        while let Some((number, turn)) = self.agenda.queued_after(done).filter(|(number, _)| *number <= last)
        {
            self.offer_freed_room();
            let is_outranked = self.contender_after(None).is_some_and(|first| first.priority < turn.priority);
            if !self.visit(&turn, Allowance::AtMost(if is_outranked { 0 } else { OUT_OF_TURN }), draft) {
                return false;
            }
            done = number;
        }
        true
    }

    fn next_in_turn(&mut self) -> Option<(Turn, Allowance)> {
        if let Some(turn) = &self.agenda.forming {
            return Some((turn.clone(), Allowance::All));
        }
        self.offer_freed_room();
        let Some(first) = self.contender_after(None) else {
            return self.agenda.queued_after(0).map(|(_, turn)| (turn, Allowance::All));
        };
        let mut heads = vec![first];
        while let Some(next) = self.contender_after(heads.last()) {
            heads.push(next);
        }
        Allowance::choose(heads, &self.fleet)
    }

    fn offer_freed_room(&mut self) {
        self.agenda.offer(mem::take(&mut self.fleet.freed), mem::take(&mut self.fleet.altered));
    }

    /// The first Job that may want room; or, given one, the first of the next namespace at its priority.
    fn contender_after(&mut self, head: Option<&Turn>) -> Option<Turn> {
        let changed = self.agenda.changed_after(head).cloned();
        while let Some((turn, need)) = self.agenda.offered_after(head)
            && changed.as_ref().is_none_or(|changed| turn < changed)
        {
            let turn = turn.clone();
            if self.could_use_offer(&turn, need) {
                return Some(turn);
            }
            self.agenda.decline(&turn);
        }
        changed
    }

    /// Much cheaper than a visit, and never wrongly false.
    fn could_use_offer(&self, turn: &Turn, need: Need) -> bool {
        let Some((entry, job)) = self.jobs.get(&turn.uid).and_then(|it| Some((it, it.job.as_ref()?))) else {
            return false;
        };
        let (demand, together) = (Demand::new(job, entry, &self.fleet), job.together());
        let mut freed = self.agenda.freed.iter().filter_map(|name| self.fleet.member(name));
        match need {
            Need::Room => {
                freed.any(|member| demand.fits(member))
                    && (together == 1 || demand.capacity(&self.fleet) >= together.into())
            }
            Need::Quota => quota::allows(&demand, &self.fleet, &Amounts::default()) >= together,
            Need::OtherAgents => {
                quota::outlook(&demand, &self.fleet, together) != Outlook::Never
                    && freed.any(|member| sketch::fits_when_idle(&demand, member))
            }
        }
    }

    /// Returns whether the plan can take more.
    fn visit(&mut self, turn: &Turn, allowance: Allowance, draft: &mut Draft) -> bool {
        // A second visit could write a key twice.
        if draft.written.contains(&turn.uid) {
            return false;
        }
        let was_waiting = self.agenda.is_waiting(turn);
        self.agenda.clear(turn);
        let Some(mut entry) = self.jobs.remove(&turn.uid) else { return true };
        let aside = self.job_aside(&entry);
        let had_room = Visit::new(self, &mut entry, allowance, draft).perform(aside);
        let is_oversized = !had_room && draft.is_empty();
        if is_oversized {
            self.refuse_oversized(Subject::Job(turn.uid.clone()));
        }
        if !had_room {
            self.agenda.touch(turn);
        }
        // Those behind it have moved up.
        self.fleet.changed |= was_waiting && !self.agenda.is_waiting(turn);
        if entry.is_empty() {
            self.set_aside.remove(&Subject::Job(turn.uid.clone()));
        } else {
            self.jobs.insert(turn.uid.clone(), entry);
        }
        had_room || is_oversized
    }
}
