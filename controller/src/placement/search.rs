//! Chooses an agent for each instance.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{fit::Demand, sketch};
use crate::{
    index::{Fleet, JobTasks},
    stored::{AgentHash, Attempts},
};

/// How long a retry waits for a busy agent on which it has not failed.
const WAIT_FOR_UNTRIED: SignedDuration = SignedDuration::from_secs(30);

pub enum Found {
    /// By its index in the fleet.
    Agent(usize),
    /// The instance has failed on each agent that has room, and a busy one is worth waiting for.
    WaitUntil(Timestamp),
    Nothing,
}

/// Deals instances out over the agents in turn. It goes no further through the fleet than it has to, and
/// never returns to an agent that did not fit, since placing only takes room away.
pub struct Search<'a> {
    /// Where the next search through the fleet starts, so that work is dealt out in turn.
    cursor: &'a mut usize,
    unseen: usize,
    fitting: VecDeque<usize>,
    /// Agents that would fit once free: more than an instance remembers failing on, or all. Found on demand.
    eligible: Option<Vec<AgentHash>>,
}

impl<'a> Search<'a> {
    pub fn new(fleet: &Fleet, cursor: &'a mut usize) -> Self {
        Self { cursor, unseen: fleet.size(), fitting: VecDeque::new(), eligible: None }
    }

    pub fn next(
        &mut self,
        fleet: &Fleet,
        demand: &Demand,
        attempts: Option<&Attempts>,
        own: &JobTasks,
        now: Timestamp,
    ) -> Found {
        let mut passed = Vec::new();
        let mut chosen = None;
        while chosen.is_none()
            && let Some(index) = self.candidate(fleet)
        {
            let Some(agent) = fleet.agent_at(index).filter(|agent| demand.fits(*agent)) else { continue };
            match attempts.and_then(|attempts| attempts.aversion_to(agent.name)) {
                Some(aversion) => passed.push((aversion, index)),
                None => chosen = Some(index),
            }
        }
        self.fitting.extend(passed.iter().map(|(_, index)| *index).chain(chosen));
        match (chosen, passed.into_iter().min().zip(attempts)) {
            (Some(index), _) => Found::Agent(index),
            (None, Some(((_, index), attempts))) => self
                .wait_until(fleet, demand, attempts, own, now)
                .map_or(Found::Agent(index), Found::WaitUntil),
            (None, None) => Found::Nothing,
        }
    }

    fn wait_until(
        &mut self,
        fleet: &Fleet,
        demand: &Demand,
        attempts: &Attempts,
        own: &JobTasks,
        now: Timestamp,
    ) -> Option<Timestamp> {
        // A later time was set by a clock that was ahead.
        let due = attempts.retry_at.filter(|at| at.0 <= now)?;
        let until = due.0.checked_add(WAIT_FOR_UNTRIED).ok().filter(|until| now < *until)?;
        // The agent that only lost the last attempt is not one on which it has failed.
        let is_untried = |index: &usize| {
            fleet.agent_at(*index).is_some_and(|it| !attempts.failed_on.contains(&AgentHash::of(it.name)))
        };
        if self.fitting.iter().any(is_untried) {
            return None;
        }
        let eligible = self.eligible.get_or_insert_with(|| {
            // It is no use waiting for a Service's own tasks to end.
            let may_come_free = |agent: &str| demand.shape.runs_to_completion() || own.live_on(agent) == 0;
            let eligible = fleet
                .agents()
                .filter(|agent| may_come_free(agent.name) && sketch::fits_once_free(demand, *agent));
            eligible.take(Attempts::MAX_AGENTS + 1).map(|agent| AgentHash::of(agent.name)).collect()
        });
        eligible.iter().any(|agent| !attempts.failed_on.contains(agent)).then_some(until)
    }

    fn candidate(&mut self, fleet: &Fleet) -> Option<usize> {
        if self.unseen == 0 {
            return self.fitting.pop_front();
        }
        self.unseen -= 1;
        let index = *self.cursor % fleet.size();
        *self.cursor = index + 1;
        Some(index)
    }
}
