//! The agents, and what their live Tasks hold. What is free is always computed from those two.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use crds::{Agent, Ending};
use indexmap::IndexMap;
use jiff::Timestamp;
use protocol::{Sighting, link};
use store::{Key, Version};

use super::{
    Accounts, Promise, TaskEntry, Uid,
    brake::{Brake, Roll},
};
use crate::{
    amounts::Amounts,
    claims::{Claim, Usage},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Present,
    /// It gets no new work, but its tasks may well be running.
    Disconnected,
    /// Silent for the agent timeout, but with so many others that it waits its turn to be given up.
    Spared,
    /// Silent for the agent timeout, so its tasks are lost.
    Silent,
}

impl Liveness {
    /// The `reason` of the Agent's Ready condition.
    fn reason(self) -> &'static str {
        match self {
            Self::Present => "AgentReady",
            Self::Disconnected => "Disconnected",
            Self::Spared => "MassSilence",
            Self::Silent => "HeartbeatTimeout",
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Present => "heard from within the agent timeout",
            Self::Disconnected => {
                "not connected; its tasks are lost unless it is back within the agent timeout"
            }
            Self::Spared => "silent along with much of the fleet, whose tasks are given up slowly",
            Self::Silent => "silent for longer than the agent timeout",
        }
    }

    fn stored_in(agent: &Agent) -> Self {
        let reason = agent.status.ready_condition().map(|ready| ready.reason.as_str());
        [Self::Disconnected, Self::Spared, Self::Silent]
            .into_iter()
            .find(|it| Some(it.reason()) == reason)
            .unwrap_or(Self::Present)
    }
}

pub struct StoredAgent {
    pub object: Box<Agent>,
    pub version: Version,
    pub offer: Amounts,
    pub liveness: Liveness,
    /// `None` if it was there before this controller, which has not heard it yet.
    heard_at: Option<Duration>,
    /// No heartbeat was noted after this. A disconnection counts, since it can hide one just before it.
    pub sighted_at: Duration,
}

impl StoredAgent {
    pub fn is_ready(&self) -> bool {
        self.liveness == Liveness::Present && self.object.status.reasons.is_empty()
    }

    /// When its drain evicts Batch tasks, if one has begun.
    pub fn evicts_at(&self) -> Option<Timestamp> {
        let (spec, status) = (&self.object.spec, &self.object.status);
        let began = status.drain_started_at.filter(|_| spec.drain)?.0;
        spec.drain_deadline
            .as_ref()
            .map_or(Some(Timestamp::MIN), |deadline| began.checked_add(deadline.get()).ok())
    }

    /// The reason and the message of its Ready condition.
    pub fn readiness(&self) -> (String, String) {
        let illness = &self.object.status.reasons;
        match illness.first().filter(|_| self.liveness == Liveness::Present) {
            Some(first) => (first.reason.to_string(), illness.in_full()),
            None => (self.liveness.reason().into(), self.liveness.meaning().into()),
        }
    }
}

/// Everything under one agent name. Tasks can outlive the Agent, briefly.
#[derive(Default)]
struct Machine {
    agent: Option<StoredAgent>,
    /// Whether its Agent exists, and cannot be read. It takes no work and loses no Task.
    is_unreadable: bool,
    used: Usage,
    leaving: Usage,
    promises: Vec<(Arc<Promise>, u32)>,
    live: BTreeMap<Key, Uid>,
}

/// A registered agent, as the fit function sees it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a Arc<str>,
    pub agent: &'a StoredAgent,
    pub used: &'a Usage,
    /// The part of `used` that is held by Tasks which have been asked to stop.
    pub leaving: &'a Usage,
    /// Each with the number of its instances that are to come here.
    pub promises: &'a [(Arc<Promise>, u32)],
}

impl<'a> Member<'a> {
    fn of((name, machine): (&'a Arc<str>, &'a Machine)) -> Option<Self> {
        let Machine { agent, used, leaving, promises, .. } = machine;
        Some(Self { name, agent: agent.as_ref()?, used, leaving, promises })
    }

    pub fn labels(self) -> &'a BTreeMap<String, String> {
        &self.agent.object.metadata.labels
    }

    pub fn holds(self, claim: &Claim) -> bool {
        self.used.claims.contains_key(claim)
    }

    pub fn free(self, resource: &str) -> u64 {
        self.agent.offer.get(resource).saturating_sub(self.used.amounts.get(resource))
    }
}

#[derive(Default)]
pub struct Fleet {
    machines: IndexMap<Arc<str>, Machine>,
    /// What all the agents offer together.
    offer: Amounts,
    pub accounts: Accounts,
    /// The Jobs that have live Tasks, by the priority of those.
    pub busy: BTreeSet<(i32, Uid)>,
    /// The highest number that a promise has had.
    pub promises_made: u64,
    /// Where the next search for room starts, so that work is dealt out in turn.
    pub cursor: usize,
    /// No agent can have timed out before this, on the listening clock.
    next_timeout: Duration,
    /// When an agent that was there before this controller last came back. A large fleet can take longer than
    /// the timeout to connect, so the silence of the others is counted from here.
    last_return: Duration,
    brake: Brake,
    /// Agents that may have room which has not been offered to the waiting Jobs.
    pub freed: BTreeSet<Arc<str>>,
    /// Whether one of those has itself joined or changed.
    pub altered: bool,
    /// When drains reach their deadlines.
    pub drains: BTreeSet<(Timestamp, Arc<str>)>,
    /// Agents whose live Tasks may be lost.
    pub suspect: BTreeSet<Arc<str>>,
    /// Agents whose status may be out of date and is to be written now.
    pub unpublished: BTreeSet<Arc<str>>,
    /// Agents whose `allocated` has changed. They join `unpublished` at `publish_at`.
    pub reallocated: BTreeSet<Arc<str>>,
    pub publish_at: Option<Timestamp>,
    /// Whether anything that an explanation shows has changed.
    pub changed: bool,
}

impl Fleet {
    /// One more than the highest index for [`Self::member_at`].
    pub fn size(&self) -> usize {
        self.machines.len()
    }

    pub fn member_at(&self, index: usize) -> Option<Member<'_>> {
        Member::of(self.machines.get_index(index)?)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.machines.get_index_of(name)
    }

    pub fn member(&self, name: &str) -> Option<Member<'_>> {
        Member::of(self.machines.get_key_value(name)?)
    }

    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.machines.iter().filter_map(Member::of)
    }

    pub fn agent_mut(&mut self, name: &str) -> Option<&mut StoredAgent> {
        self.machines.get_mut(name)?.agent.as_mut()
    }

    pub fn live_on(&self, name: &str) -> impl Iterator<Item = (&Key, &Uid)> {
        self.machines.get(name).into_iter().flat_map(|machine| &machine.live)
    }

    /// The largest fraction of any of the fleet's resources that these amounts are.
    pub fn dominant_share(&self, amounts: &Amounts) -> u64 {
        amounts.fractions_of(&self.offer).max().unwrap_or(0)
    }

    pub fn share_of(&self, namespace: &str) -> u64 {
        self.accounts.get(namespace).map_or(0, |account| self.dominant_share(&account.used))
    }

    /// How a live Task has been lost, if it has.
    pub fn loss_of(&self, task: &TaskEntry) -> Option<Ending> {
        let machine = self.machines.get(&task.agent);
        if task.is_unreadable || machine.is_some_and(|machine| machine.is_unreadable) {
            return None;
        }
        let Some(agent) = machine.and_then(|it| it.agent.as_ref()) else { return Some(Ending::AgentRemoved) };
        let incarnation = &agent.object.status.incarnation;
        if *incarnation == *task.incarnation {
            let silent = (agent.liveness == Liveness::Silent).then_some(Ending::HeartbeatTimeout);
            silent.or(task.expired.then_some(Ending::LaunchExpired))
        } else if link::same_data_directory(incarnation, &task.incarnation) {
            Some(Ending::HostRestarted)
        } else {
            Some(Ending::AgentReplaced)
        }
    }

    pub(super) fn apply(
        &mut self,
        name: &str,
        stored: Option<(Agent, Version)>,
        is_unreadable: bool,
        now: Duration,
    ) {
        let machine = self.machines.entry(name.into()).or_default();
        machine.is_unreadable = is_unreadable;
        let known = machine.agent.take();
        known.iter().for_each(|known| self.offer.subtract(&known.offer));
        machine.agent = stored.map(|(object, version)| {
            let known = known.filter(|known| known.object.metadata.uid == object.metadata.uid);
            let (liveness, heard_at, sighted_at) = known
                .map_or((Liveness::stored_in(&object), Some(now), now), |it| {
                    (it.liveness, it.heard_at, it.sighted_at)
                });
            StoredAgent {
                offer: (&object.status.offer).into(),
                object: object.into(),
                version,
                liveness,
                heard_at,
                sighted_at,
            }
        });
        machine.agent.iter().for_each(|agent| self.offer.add(&agent.offer));
        self.altered = true;
        self.note_change(name.into());
        self.forget_if_empty(name);
    }

    pub(super) fn confirm(&mut self, name: &str, version: Version) {
        if let Some(agent) = self.agent_mut(name) {
            agent.version = version;
        }
    }

    pub(super) fn await_returns(&mut self, now: Duration) {
        self.last_return = now;
        let agents = self.machines.values_mut().filter_map(|machine| machine.agent.as_mut());
        agents.filter(|agent| agent.liveness != Liveness::Silent).for_each(|agent| agent.heard_at = None);
    }

    pub(super) fn observe(&mut self, name: &str, sighting: Sighting, now: Duration) {
        let Some(agent) = self.machines.get_mut(name).and_then(|machine| machine.agent.as_mut()) else {
            return;
        };
        let before = agent.liveness;
        agent.sighted_at = now;
        match (sighting, before) {
            (Sighting::Heard, _) => {
                if agent.heard_at.replace(now).is_none() {
                    self.last_return = now;
                }
                agent.liveness = Liveness::Present;
            }
            (Sighting::Disconnected, Liveness::Present) => agent.liveness = Liveness::Disconnected,
            (Sighting::Disconnected, _) => {}
        }
        if agent.liveness != before {
            self.note_change(name.into());
        }
    }

    pub fn find_silent(&mut self, now: Duration, timeout: Duration) {
        if now < self.next_timeout {
            return;
        }
        self.next_timeout = now + timeout;
        let (mut roll, mut overdue) = (Roll::default(), Vec::new());
        for (name, machine) in &self.machines {
            let Some(agent) = machine.agent.as_ref().filter(|it| it.liveness != Liveness::Silent) else {
                continue;
            };
            let heard_at = agent.heard_at.unwrap_or(self.last_return);
            roll.all += 1;
            roll.quiet += usize::from(now >= heard_at + timeout / 2);
            if now >= heard_at + timeout {
                roll.overdue += usize::from(!machine.live.is_empty());
                overdue.push((heard_at, name.clone(), machine.live.is_empty()));
            } else {
                self.next_timeout = self.next_timeout.min(heard_at + timeout);
            }
        }
        let mut allowed = self.brake.allows(&roll, now, timeout);
        self.next_timeout = self.next_timeout.min(self.brake.next_release.unwrap_or(Duration::MAX));
        overdue.sort_unstable();
        for (_, name, is_idle) in overdue {
            let liveness = if is_idle || allowed > 0 { Liveness::Silent } else { Liveness::Spared };
            allowed = allowed.saturating_sub((!is_idle).into());
            if self.agent_mut(&name).is_some_and(|it| mem::replace(&mut it.liveness, liveness) != liveness) {
                self.note_change(name);
            }
        }
    }

    pub(super) fn hold(&mut self, key: &Key, job: &Uid, task: &TaskEntry) {
        let machine = self.machines.entry(task.agent.clone()).or_default();
        machine.used.add(&task.held, &task.claims);
        self.accounts.hold(key, &task.held);
        machine.live.insert(key.clone(), job.clone());
        self.reallocated.insert(task.agent.clone());
        self.changed = true;
        if self.loss_of(task).is_some() {
            self.suspect.insert(task.agent.clone());
        }
    }

    pub(super) fn release(&mut self, key: &Key, task: &TaskEntry) {
        if let Some(machine) = self.machines.get_mut(&task.agent) {
            machine.used.subtract(&task.held, &task.claims);
            machine.live.remove(key);
            if machine.live.is_empty() && machine.agent.as_ref().is_some_and(|agent| agent.object.spec.drain)
            {
                self.unpublished.insert(task.agent.clone());
            }
        }
        self.accounts.release(key, &task.held);
        self.reallocated.insert(task.agent.clone());
        self.freed.insert(task.agent.clone());
        self.changed = true;
        self.forget_if_empty(&task.agent);
    }

    /// Takes in that a live Task has been asked to stop, or no longer counts as that.
    pub(super) fn set_leaving(&mut self, task: &TaskEntry, is_leaving: bool) {
        let Some(machine) = self.machines.get_mut(&task.agent) else { return };
        match is_leaving {
            true => machine.leaving.add(&task.held, &task.claims),
            false => machine.leaving.subtract(&task.held, &task.claims),
        }
        if !machine.promises.is_empty() {
            self.freed.insert(task.agent.clone());
        }
        self.changed = true;
    }

    pub(super) fn replace_promise(
        &mut self,
        job: &Uid,
        old: Option<&Arc<Promise>>,
        new: Option<&Arc<Promise>>,
    ) {
        if let Some(old) = old {
            self.accounts.set_promise(&old.namespace, job, None);
            for name in old.agents.keys() {
                if let Some(machine) = self.machines.get_mut(name.as_str()) {
                    machine.promises.retain(|(promise, _)| !Arc::ptr_eq(promise, old));
                }
                self.freed.insert(name.as_str().into());
                self.forget_if_empty(name);
            }
        }
        if let Some(new) = new {
            self.accounts.set_promise(&new.namespace, job, Some(new));
            self.promises_made = self.promises_made.max(new.number);
            for (name, instances) in &new.agents {
                self.machines
                    .entry(name.as_str().into())
                    .or_default()
                    .promises
                    .push((new.clone(), *instances));
            }
        }
        self.changed = true;
    }

    fn note_change(&mut self, name: Arc<str>) {
        self.suspect.insert(name.clone());
        self.unpublished.insert(name.clone());
        self.freed.insert(name);
        self.changed = true;
    }

    fn forget_if_empty(&mut self, name: &str) {
        let is_empty = |it: &Machine| {
            it.agent.is_none() && !it.is_unreadable && it.live.is_empty() && it.promises.is_empty()
        };
        if self.machines.get(name).is_some_and(is_empty) {
            self.machines.swap_remove(name);
        }
    }
}
