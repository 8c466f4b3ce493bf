//! The status of Agents and Quotas, and the start of drains.

use std::time::Duration;

use crds::{Agent, Condition, OBJECT_LIMITS, Resource, Resources, Time};
use records::keys;

use super::{
    conditions,
    draft::{Draft, Room},
};
use crate::{State, state::Subject};

/// The rest of a plan is left to Jobs.
const STATUSES_PER_PLAN: usize = 16;

fn has_room_for_status(draft: &Draft) -> bool {
    draft.writes() < STATUSES_PER_PLAN && draft.has(Room::update(crds::MAX_OBJECT_BYTES + 64 * 1024))
}

impl State {
    pub(super) fn publish(&mut self, draft: &mut Draft) {
        let (fleet, now) = (&mut self.fleet, self.clock.wall);
        if fleet.publish_at.take_if(|at| *at <= now).is_some() {
            fleet.unpublished.append(&mut fleet.reallocated);
            fleet.accounts.unpublished.append(&mut fleet.accounts.reallocated);
        }
        while fleet.drains.first().is_some_and(|(at, _)| *at <= now) {
            fleet.unpublished.extend(fleet.drains.pop_first().map(|(_, name)| name));
        }
        while has_room_for_status(draft)
            && let Some(key) = self.fleet.accounts.unpublished.pop_first()
        {
            if !self.refusals.holds_object(&key) {
                self.publish_quota(&key, draft);
                draft.attribute(&Subject::Object(key));
            }
        }
        while has_room_for_status(draft)
            && let Some(name) = self.fleet.unpublished.pop_first()
        {
            let key = keys::object(Agent::PLURAL, None, &name);
            if !self.refusals.holds_object(&key) {
                self.publish_agent(&name, draft);
                draft.attribute(&Subject::Object(key));
            }
            self.follow_drain(&name);
        }
    }

    fn publish_quota(&mut self, key: &store::Key, draft: &mut Draft) {
        let Some((quota, used)) = self.fleet.accounts.quota_mut(key) else { return };
        let limited = quota.object.spec.hard.units().map(|(name, _)| (name, used.get(name)));
        let mut used: Resources = used.iter().chain(limited).collect();
        // The API counts what is stored.
        for name in OBJECT_LIMITS {
            used.0.remove(name);
            used.0.extend(quota.object.status.used.0.get(name).map(|amount| (name.into(), amount.clone())));
        }
        if quota.object.status.used != used {
            quota.object.status.used = used;
            draft.update(key, quota.version, records::encode(&quota.object));
        }
    }

    fn publish_agent(&mut self, name: &str, draft: &mut Draft) {
        let Some(allocated) = self.fleet.member(name).map(|member| member.used.amounts.iter().collect())
        else {
            return;
        };
        let (is_empty, now) = (self.fleet.live_on(name).next().is_none(), self.clock.wall);
        let Some(agent) = self.fleet.agent_mut(name) else { return };
        let (status, drain) = (&agent.object.status, agent.object.spec.drain);
        let condition = |kind: &str, holds: bool, (reason, message): (String, String)| {
            let mut condition = Condition::new(kind, holds);
            (condition.reason, condition.message) = (reason, message);
            condition.observed_generation = agent.object.metadata.generation.unwrap_or(0);
            condition.last_transition_time = Time::whole_seconds(now);
            conditions::keeping_time(condition, &status.conditions)
        };
        let progress = if !drain {
            "NotDraining"
        } else if is_empty {
            "Drained"
        } else {
            "Draining"
        };
        let conditions = vec![
            condition("Ready", agent.is_ready(), agent.readiness()),
            condition("Drained", drain && is_empty, (progress.into(), String::new())),
        ];
        let began = status.drain_started_at.filter(|at| !super::clock::is_ahead(at.0, now));
        let began = drain.then(|| began.unwrap_or(Time::whole_milliseconds(now)));
        if (&status.allocated, &status.conditions, status.drain_started_at)
            != (&allocated, &conditions, began)
        {
            let status = &mut agent.object.status;
            (status.allocated, status.conditions, status.drain_started_at) = (allocated, conditions, began);
            draft.update(&keys::of(&*agent.object), agent.version, records::encode(&agent.object));
        }
    }

    /// Has the Jobs look at their Tasks on an agent that is being drained, now and at the deadline.
    fn follow_drain(&mut self, name: &std::sync::Arc<str>) {
        let Some(member) = self.fleet.member(name).filter(|member| member.agent.object.spec.drain) else {
            return;
        };
        let deadline = member.agent.evicts_at().filter(|at| *at > self.clock.wall);
        self.fleet.drains.extend(deadline.map(|at| (at, name.clone())));
        for (key, uid) in self.fleet.live_on(name) {
            if let Some(job) = self.jobs.get_mut(uid) {
                job.tasks.mark_unexamined(key);
                self.agenda.touch(&job.turn);
            }
        }
    }

    /// A write for each placement would double their cost, so amounts are written at a bounded rate.
    pub(super) fn schedule_publishing(&mut self) {
        let is_behind = !self.fleet.reallocated.is_empty() || !self.fleet.accounts.reallocated.is_empty();
        if is_behind && self.fleet.publish_at.is_none() {
            let pause = Duration::from_millis(2 * self.fleet.size() as u64).max(Duration::from_secs(1));
            self.fleet.publish_at = self.clock.wall.checked_add(pause).ok();
        }
    }
}
