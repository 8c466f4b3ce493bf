//! Whether one more instance fits on an agent. Placing, preempting and explaining all ask here.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crds::{AgentFeature, CPU, Constraint, DISK, MEMORY, Reason, Runtime, TaskTemplate};

use crate::{
    amounts::Amounts,
    claims::{self, Claim},
    state::{Fleet, JobEntry, Member, Promise, Rank, StoredJob},
    support::{self, Lack},
};

/// Something that keeps an instance off an agent. Constraints are given by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    NotReady,
    Cordoned,
    Dedicated,
    RuntimeMissing,
    Unsupported(Lack<'a>),
    Suspected,
    ValueMismatch(usize),
    LimitReached(usize),
    Short(&'a str),
    /// 0 if no number is left to choose from.
    PortTaken(u16),
}

impl Obstacle<'_> {
    /// The two links of its chain.
    pub fn reasons(self) -> (Reason, Reason) {
        match self {
            Self::NotReady => (Reason::AgentUnavailable, Reason::NotReady),
            Self::Cordoned => (Reason::AgentUnavailable, Reason::Cordoned),
            Self::Dedicated => (Reason::AgentUnavailable, Reason::Dedicated),
            Self::RuntimeMissing => (Reason::AgentUnavailable, Reason::RuntimeMissing),
            Self::Unsupported(_) => (Reason::AgentUnavailable, Reason::Unsupported),
            Self::Suspected => (Reason::AgentUnavailable, Reason::Suspected),
            Self::ValueMismatch(_) => (Reason::ConstraintUnsatisfied, Reason::ValueMismatch),
            Self::LimitReached(_) => (Reason::ConstraintUnsatisfied, Reason::LimitReached),
            Self::Short(CPU) => (Reason::InsufficientResources, Reason::Cpu),
            Self::Short(MEMORY) => (Reason::InsufficientResources, Reason::Memory),
            Self::Short(DISK) => (Reason::InsufficientResources, Reason::Disk),
            Self::PortTaken(_) => (Reason::InsufficientResources, Reason::Ports),
            Self::Short(_) => (Reason::InsufficientResources, Reason::Custom),
        }
    }
}

/// What an instance of one Job needs, given where its others are.
#[derive(Clone)]
pub struct Demand<'a> {
    pub constraints: &'a [Constraint],
    pub wanted: &'a Amounts,
    pub runtime: Runtime,
    pub namespace: &'a str,
    pub rank: Rank,
    task: &'a TaskTemplate,
    features: &'a [AgentFeature],
    suspects: Arc<BTreeSet<String>>,
    /// For each MaxPerValue constraint, the live instances under each value of its label.
    spread: BTreeMap<usize, BTreeMap<String, u32>>,
}

impl<'a> Demand<'a> {
    pub fn new(job: &'a StoredJob, entry: &JobEntry, fleet: &Fleet) -> Self {
        let constraints = &job.object.spec.constraints;
        let limited = (0..constraints.len()).filter(|index| constraints[*index].limit.is_some());
        let mut demand = Self {
            constraints,
            wanted: &job.wanted,
            runtime: job.task().runtime(),
            namespace: job.namespace(),
            rank: entry.rank(),
            task: job.task(),
            features: &job.features,
            suspects: entry.suspects.clone(),
            spread: limited.map(|index| (index, BTreeMap::new())).collect(),
        };
        if !demand.spread.is_empty() {
            let hosts =
                entry.tasks.live_by_agent().filter_map(|(name, live)| Some((fleet.member(name)?, live)));
            hosts.for_each(|(member, live)| demand.record(member, live));
        }
        demand
    }

    /// The same, as if no instance were live.
    pub fn alone(&self) -> Self {
        Self { spread: self.spread.keys().map(|index| (*index, BTreeMap::new())).collect(), ..self.clone() }
    }

    /// Takes account of instances on this agent.
    pub fn record(&mut self, member: Member, instances: u32) {
        for (index, counts) in &mut self.spread {
            if let Some(value) = member.labels().get(&self.constraints[*index].key) {
                *counts.entry(value.clone()).or_default() += instances;
            }
        }
    }

    /// The numbers that it asks for by name.
    pub fn fixed_ports(&self) -> impl Iterator<Item = u16> {
        self.task.ports.iter().filter_map(|it| it.port)
    }

    pub fn claims(&self) -> Vec<Claim> {
        self.fixed_ports().map(Claim::Port).collect()
    }

    /// The promises on this agent that go before this Job.
    pub fn promises_on<'m>(&self, member: Member<'m>) -> impl Iterator<Item = (&'m Promise, u32)> + use<'m> {
        let rank = self.rank;
        member
            .promises
            .iter()
            .filter(move |(it, _)| it.binds(rank))
            .map(|(it, instances)| (&**it, *instances))
    }

    /// What this Job may take of a resource: what is free now, and will not be needed for a promise once
    /// the Tasks that are being stopped are gone.
    pub fn available(&self, member: Member, resource: &str) -> u64 {
        let free = member.free(resource);
        if member.promises.is_empty() {
            return free;
        }
        let staying = member.used.amounts.get(resource).saturating_sub(member.leaving.amounts.get(resource));
        let promised = self.promises_on(member).map(|(it, n)| it.each.get(resource).saturating_mul(n.into()));
        free.min(member.agent.offer.get(resource).saturating_sub(promised.fold(staying, u64::saturating_add)))
    }

    /// Everything in the way, lazily. The first is the agent's veto, and none means that it fits.
    pub fn obstacles(&self, member: Member) -> impl Iterator<Item = Obstacle<'a>> {
        self.refusals(member).chain(self.shortages(member))
    }

    /// The obstacles that no other Job's task has a part in.
    pub fn refusals(&self, member: Member) -> impl Iterator<Item = Obstacle<'a>> {
        let (agent, labels) = (member.agent, member.labels());
        let unavailable = [
            (!agent.is_ready(), Obstacle::NotReady),
            (agent.object.spec.is_cordoned(), Obstacle::Cordoned),
            (
                agent.object.spec.dedicated.as_ref().is_some_and(|to| to != self.namespace),
                Obstacle::Dedicated,
            ),
            (!agent.object.status.runtimes.contains(&self.runtime), Obstacle::RuntimeMissing),
        ];
        let unsupported = support::first_lack(self.task, self.features, &agent.object.status);
        let suspected = self.suspects.contains(&**member.name).then_some(Obstacle::Suspected);
        let mismatched = self.constraints.iter().enumerate().filter(|(_, it)| !it.allows(labels));
        let full = self.spread.iter().filter(|(index, counts)| {
            let Constraint { key, limit, .. } = &self.constraints[**index];
            labels.get(key).and_then(|value| counts.get(value)).copied() >= *limit
        });
        (unavailable.into_iter().filter_map(|(holds, obstacle)| holds.then_some(obstacle)))
            .chain(unsupported.map(Obstacle::Unsupported))
            .chain(suspected)
            .chain(mismatched.map(|(index, _)| Obstacle::ValueMismatch(index)))
            .chain(full.map(|(index, _)| Obstacle::LimitReached(*index)))
    }

    /// The obstacles that other tasks' endings can remove.
    pub fn shortages(&self, member: Member) -> impl Iterator<Item = Obstacle<'a>> {
        let short = move |counted: bool| {
            let names = self.wanted.iter().filter(move |(name, wanted)| {
                *wanted > self.available(member, name) && counted == name.contains('/')
            });
            names.map(|(name, _)| Obstacle::Short(name))
        };
        let is_promised = |port: &u16| self.promises_on(member).any(|(it, _)| it.ports.contains(port));
        let port = claims::port_in_the_way(&self.task.ports, member)
            .or_else(|| self.fixed_ports().find(is_promised));
        short(false).chain(port.map(Obstacle::PortTaken)).chain(short(true))
    }

    pub fn fits(&self, member: Member) -> bool {
        self.obstacles(member).next().is_none()
    }

    /// At most how many more instances the fleet has the resources for.
    pub fn capacity(&self, fleet: &Fleet) -> u64 {
        let on =
            |member| self.wanted.iter().map(|(name, wanted)| self.available(member, name) / wanted).min();
        fleet
            .members()
            .filter(|member| self.fits(*member))
            .map(|member| on(member).unwrap_or(u64::MAX))
            .fold(0, u64::saturating_add)
    }
}
