//! The store as etcd is to its servers: one order of transactions, which each copy follows at its own pace.

use std::{cell::RefCell, mem, rc::Rc, time::Duration};

use store::{CommitError, Committed, Contents, Replica, Store, Txn};

use crate::world::{AGENT_TIMEOUT, World};

pub type Outcome = Result<Committed, CommitError>;

enum Record {
    Commit(Txn),
    Replace(Contents),
}

struct Reply {
    at: Duration,
    outcome: Outcome,
    /// How much of the log a copy shows before this is returned.
    position: usize,
}

/// Where a commit's outcome arrives. Dropping it does not call the commit back.
#[derive(Clone, Default)]
pub struct Ticket(Rc<RefCell<Option<Reply>>>);

impl Ticket {
    fn failed(at: Duration, error: CommitError) -> Self {
        Self(Rc::new(Some(Reply { at, outcome: Err(error), position: 0 }).into()))
    }
}

#[derive(Default)]
pub struct Ledger {
    truth: Replica,
    log: Vec<Record>,
    under_way: Vec<(Duration, Txn, Ticket)>,
}

impl World {
    pub fn store(&self) -> &Store {
        self.ledger.truth.store()
    }

    pub fn commit(&mut self, txn: Txn) -> Outcome {
        let mut feed = self.store().follow("", self.store().version());
        let outcome = self.ledger.truth.commit(txn.clone());
        assert!(matches!(outcome, Ok(_) | Err(CommitError::Conflict)), "a bad transaction: {outcome:?}");
        if outcome.is_ok() {
            self.ledger.log.push(Record::Commit(txn));
            self.history.stored(self.now, &feed.drain().unwrap());
        }
        outcome
    }

    pub fn replace(&mut self, contents: Contents) {
        self.ledger.truth.replace(contents.clone());
        self.ledger.log.push(Record::Replace(contents));
    }

    pub fn land_what_is_due(&mut self) {
        for (at, txn, ticket) in mem::take(&mut self.ledger.under_way) {
            if at <= self.now {
                let outcome = self.commit(txn);
                ticket.0.replace(Some(Reply { at: self.soon(), outcome, position: self.ledger.log.len() }));
            } else {
                self.ledger.under_way.push((at, txn, ticket));
            }
        }
    }
}

/// One server's view of the store.
#[derive(Default)]
pub struct View {
    replica: Replica,
    position: usize,
    pub cut_off_until: Duration,
    pub stale_until: Duration,
    is_old_copy: bool,
}

impl View {
    pub fn current(world: &World) -> Self {
        let mut view = Self::default();
        view.reach(world.ledger.log.len(), world);
        view
    }

    /// A copy from some earlier time, which takes itself for current, and stores nothing.
    pub fn old_copy(world: &mut World) -> Self {
        let mut view = Self { cut_off_until: Duration::MAX, is_old_copy: true, ..Self::default() };
        view.reach(world.dice.below(world.ledger.log.len()), world);
        view
    }

    pub fn store(&self) -> &Store {
        self.replica.store()
    }

    fn reach(&mut self, position: usize, world: &World) {
        for record in world.ledger.log.iter().take(position).skip(self.position) {
            match record {
                Record::Commit(txn) => drop(self.replica.commit(txn.clone()).unwrap()),
                Record::Replace(contents) => self.replica.replace(contents.clone()),
            }
        }
        self.position = self.position.max(position);
    }

    /// What the copy does unasked.
    pub fn follow(&mut self, world: &mut World) {
        if self.stale_until <= world.now && !world.mishap(3) {
            drop(self.catch_up(world));
        }
    }

    pub fn catch_up(&mut self, world: &World) -> Result<(), CommitError> {
        if self.cut_off_until <= world.now {
            self.reach(world.ledger.log.len(), world);
        } else if !self.is_old_copy {
            return Err(CommitError::Unavailable("cut off".into()));
        }
        Ok(())
    }

    pub fn submit(&self, txn: Txn, world: &mut World) -> Ticket {
        if world.now < self.cut_off_until {
            return Ticket::failed(world.now, CommitError::Unavailable("cut off".into()));
        }
        if world.mishap(25) {
            // It lands before the writer gives up, after that, or never.
            if !world.dice.one_in(3) {
                let at = world.within(AGENT_TIMEOUT / 2);
                world.ledger.under_way.push((at, txn, Ticket::default()));
            }
            return Ticket::failed(
                world.within(AGENT_TIMEOUT / 4),
                CommitError::Unconfirmed("timed out".into()),
            );
        }
        let at = world.soon();
        let ticket = Ticket::default();
        world.ledger.under_way.push((at, txn, ticket.clone()));
        world.land_what_is_due();
        ticket
    }

    pub fn outcome(&mut self, ticket: &Ticket, world: &World) -> Option<Outcome> {
        let reply = ticket.0.borrow_mut().take_if(|reply| reply.at <= world.now)?;
        self.reach(reply.position, world);
        Some(reply.outcome)
    }
}
