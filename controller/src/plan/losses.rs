//! Ends the Tasks whose agents are gone, or never took them up.

use std::time::Duration;

use crds::{Ending, Time};

use super::{clock, draft::Draft};
use crate::{State, state::Subject};

/// A Task that its agent says nothing about is given up after one to two of these.
const LAUNCH_PERIOD: Duration = Duration::from_secs(120);

/// The last look for expired launches: its time on the listening clock, and on the wall clock.
#[derive(Default)]
pub struct Launches(Option<(Duration, Time)>);

impl State {
    pub(super) fn find_expired_launches(&mut self) {
        let now = (self.clock.listened, Time::whole_seconds(self.clock.wall));
        let (listened, last_look) = *self.launches.0.get_or_insert(now);
        if now.0 < listened + LAUNCH_PERIOD.max(4 * self.agent_timeout) {
            return;
        }
        self.launches.0 = Some(now);
        // A time that lies ahead is from before the clock went back, which was before the last look.
        let is_old = |placed: Time| placed < last_look || clock::is_ahead(placed.0, now.1.0);
        for (_, uid) in &self.fleet.busy {
            if let Some(job) = self.jobs.get_mut(uid) {
                self.fleet.suspect.extend(job.tasks.expire_launches(is_old));
            }
        }
    }

    pub(super) fn mark_lost_tasks(&mut self, draft: &mut Draft) {
        while let Some(name) = self.fleet.suspect.first().cloned() {
            let live = self.fleet.live_on(&name).filter(|(key, _)| !self.refusals.holds_object(key));
            let lost = live.filter_map(|(key, uid)| {
                let ending = self.fleet.loss_of(self.jobs.get(uid)?.tasks.get(key)?)?;
                Some((key.clone(), uid.clone(), ending))
            });
            // That is one more than a plan has room for, so the loop returns if any are left.
            for (key, uid, ending) in lost.take(store::Txn::MAX_CHECKS).collect::<Vec<_>>() {
                let Some(job) = self.jobs.get_mut(&uid) else { continue };
                let message = loss_message(&name, ending, self.agent_timeout);
                let at = Time::whole_milliseconds(self.clock.wall);
                if !draft.edit_task(&key, &mut job.tasks, &mut self.fleet, |task| {
                    task.status.end(ending, message, at)
                }) {
                    return;
                }
                job.tasks.mark_unexamined(&key);
                draft.attribute(&Subject::Object(key));
                self.agenda.touch(&job.turn);
            }
            self.fleet.suspect.remove(&name);
        }
    }
}

fn loss_message(agent: &str, ending: Ending, timeout: Duration) -> String {
    match ending {
        Ending::AgentRemoved => format!("agent {agent} was deleted"),
        Ending::HostRestarted => format!("the machine of agent {agent} restarted"),
        Ending::AgentReplaced => format!("agent {agent} came back with another data directory"),
        Ending::LaunchExpired => format!("agent {agent} is connected, but never took the task up"),
        _ => format!("agent {agent} was silent for {}", crds::Duration::from(timeout)),
    }
}
