//! The controller's loop, in the order of `controller/src/driver.rs`, stopped at each commit.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use controller::{Clock, Plan, State};
use protocol::Presence;
use records::keys::SEQUENCE;
use store::{CommitError, Committed, Feed, Txn, Version};

use crate::{
    ledger::{Ticket, View},
    world::{AGENT_TIMEOUT, World},
};

const LONGEST_TICK: Duration = Duration::from_millis(AGENT_TIMEOUT.as_millis() as u64 / 5);

pub struct Replaced;

enum Phase {
    Planning,
    Committing(Plan, Ticket),
    Fencing(Plan, Ticket),
}

pub struct Leader {
    identity: Bytes,
    sequence: Version,
    state: State,
    feed: Feed,
    clock: Clock,
    /// How far this server's wall clock is ahead.
    skew: Duration,
    last_tick: Duration,
    phase: Phase,
}

impl Leader {
    pub fn new(identity: Bytes, takeover: Committed, view: &View, world: &mut World) -> Self {
        let skew = world.dice.up_to(AGENT_TIMEOUT * 2);
        let clock = Clock { wall: world.wall() + skew, listened: Duration::ZERO };
        let (entries, feed) = view.store().snapshot("");
        let (state, sequence) = (State::take_over(&entries, AGENT_TIMEOUT, clock), takeover.version_of(0));
        Self { identity, sequence, state, feed, clock, skew, last_tick: world.now, phase: Phase::Planning }
    }

    pub fn step(&mut self, view: &mut View, presence: &Presence, world: &mut World) -> Result<(), Replaced> {
        let outcome = match &self.phase {
            Phase::Planning => return self.plan(view, presence, world),
            Phase::Committing(_, ticket) | Phase::Fencing(_, ticket) => view.outcome(ticket, world),
        };
        let Some(outcome) = outcome else { return Ok(()) };
        match (std::mem::replace(&mut self.phase, Phase::Planning), outcome) {
            (Phase::Committing(plan, _), Ok(committed)) => {
                self.sequence = committed.version_of(plan.txn.writes().len());
                self.catch_up(committed.first..self.sequence, view);
            }
            (Phase::Committing(plan, _), Err(CommitError::Conflict)) | (Phase::Fencing(plan, _), Ok(_)) => {
                self.sequence = self.own_sequence(view)?;
                self.state.undo(&plan, |key| view.store().get(key));
            }
            (Phase::Committing(plan, _) | Phase::Fencing(plan, _), Err(_)) => {
                self.sequence = self.own_sequence(view)?;
                self.phase = Phase::Fencing(plan, self.in_sequence(Txn::default(), view, world));
            }
            (Phase::Planning, _) => unreachable!(),
        }
        Ok(())
    }

    fn plan(&mut self, view: &View, presence: &Presence, world: &mut World) -> Result<(), Replaced> {
        let sightings = presence.take();
        let gap = world.now - std::mem::replace(&mut self.last_tick, world.now);
        self.clock =
            Clock { wall: world.wall() + self.skew, listened: self.clock.listened + gap.min(LONGEST_TICK) };
        self.state.set_clock(self.clock);
        self.catch_up(0..0, view);
        sightings.into_iter().for_each(|(agent, sighting)| self.state.observe(&agent, sighting));
        let plan = self.state.plan_within(world.limits);
        assert_eq!(self.state.objects_set_aside(), 0, "a sound object is set aside");
        let Some(plan) = plan else {
            return self.own_sequence(view).map(drop);
        };
        let ticket = self.in_sequence(plan.txn.clone(), view, world);
        self.phase = Phase::Committing(plan, ticket);
        Ok(())
    }

    fn catch_up(&mut self, own: Range<Version>, view: &View) {
        let Ok(changes) = self.feed.drain() else {
            let entries;
            (entries, self.feed) = view.store().snapshot("");
            self.state = State::take_over(&entries, AGENT_TIMEOUT, self.clock);
            return;
        };
        changes.iter().for_each(|change| self.state.follow(change, &own));
    }

    fn in_sequence(&self, mut txn: Txn, view: &View, world: &mut World) -> Ticket {
        txn.check(SEQUENCE.into(), Some(self.sequence)).put(SEQUENCE.into(), self.identity.clone());
        view.submit(txn, world)
    }

    fn own_sequence(&self, view: &View) -> Result<Version, Replaced> {
        let own = view.store().get(SEQUENCE).filter(|entry| entry.value == self.identity);
        own.map(|entry| entry.version).ok_or(Replaced)
    }
}
