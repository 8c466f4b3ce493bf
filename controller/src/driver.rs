//! The reconcile loop: catch up with the store, plan, commit, and sleep until something happens.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{FutureExt, select_biased};
use jiff::Timestamp;
use protocol::{Presence, explanation::Inquiry};
use records::keys::SEQUENCE;
use store::{Check, CommitError, Feed, Store, Txn, Version};
use tokio::{
    sync::{Mutex, mpsc},
    time::sleep,
};
use uuid::Uuid;

use crate::{
    clock::Clock,
    planner::{Plan, State},
};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// After a conflict the planner learns the key's new version. If it goes on assuming the old, it never will.
const MAX_SAME_CONFLICTS: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("another controller has started, or the store was restored")]
    Replaced,
    #[error(transparent)]
    Store(#[from] CommitError),
}

pub struct Controller {
    store: Store,
    presence: Arc<Presence>,
    state: State,
    feed: Feed,
    /// What this controller writes under the sequence key, and the version of its last such write.
    identity: Bytes,
    sequence: Version,
    last_tick: Instant,
    /// Held while a preview is worked out. Each takes a copy of the state, so they go one at a time.
    previewing: Arc<Mutex<()>>,
    /// The check that failed the last plans, and how many of them in a row.
    conflicts: Option<(Check, u32)>,
}

impl Controller {
    /// Takes over the store. From here on, no plan of an earlier controller can land.
    pub async fn start(
        store: Store,
        presence: Arc<Presence>,
        agent_timeout: Duration,
    ) -> Result<Self, Stopped> {
        let identity = records::encode(&Uuid::new_v4());
        let mut takeover = Txn::default();
        takeover.put(SEQUENCE.into(), identity.clone());
        let sequence = store.commit(takeover).await?.version_of(0);
        presence.set_listener(&identity);
        let (state, feed) =
            load(&store, agent_timeout, Clock { wall: Timestamp::now(), listened: Duration::ZERO });
        Ok(Self {
            store,
            presence,
            state,
            feed,
            identity,
            sequence,
            last_tick: Instant::now(),
            previewing: Arc::default(),
            conflicts: None,
        })
    }

    /// `report` is told again and again how many objects are set aside.
    pub async fn run(mut self, inquiries: &mut mpsc::Receiver<Inquiry>, report: impl Fn(usize)) -> Stopped {
        let mut inquiry = None;
        loop {
            // Taken first, so that the store is known to be at least as new as these.
            let sightings = self.presence.take();
            self.tick();
            self.catch_up(0..0);
            sightings.into_iter().for_each(|(agent, sighting)| self.state.observe(&agent, sighting));
            if let Some(inquiry) = inquiry.take().or_else(|| inquiries.try_recv().ok()) {
                self.answer(inquiry);
            }

            let plan = self.state.plan();
            report(self.state.objects_set_aside());
            let outcome = match plan {
                Some(plan) => self.commit(plan).await,
                None => {
                    inquiry = self.rest(inquiries).await;
                    self.own_sequence().map(drop)
                }
            };
            if let Err(stopped) = outcome {
                return stopped;
            }
        }
    }

    fn tick_interval(&self) -> Duration {
        (self.state.agent_timeout() / 10).min(Duration::from_secs(1))
    }

    /// A long gap between ticks means that the server was paused or stuck, and is not held against agents.
    fn tick(&mut self) {
        let gap = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        let listened = self.state.clock().listened + gap.min(2 * self.tick_interval());
        self.state.set_clock(Clock { wall: Timestamp::now(), listened });
    }

    fn catch_up(&mut self, own: Range<Version>) {
        let Ok(changes) = self.feed.drain() else {
            tracing::warn!("fell behind the store's history; reading everything again");
            (self.state, self.feed) = load(&self.store, self.state.agent_timeout(), self.state.clock());
            return;
        };
        changes.iter().for_each(|change| self.state.follow(change, &own));
    }

    fn answer(&self, inquiry: Inquiry) {
        match inquiry {
            Inquiry::Job { key, reply } => drop(reply.send(self.state.explain_job(&key))),
            Inquiry::Agent { name, reply } => drop(reply.send(self.state.explain_agent(&name))),
            Inquiry::Plan { changes, reply } => {
                let (store, previewing) = (self.store.clone(), self.previewing.clone());
                let agent_timeout = self.state.agent_timeout();
                tokio::spawn(async move {
                    let turn = previewing.lock_owned().await;
                    tokio::task::spawn_blocking(move || {
                        if !reply.is_closed() {
                            let clock = Clock { wall: Timestamp::now(), listened: Duration::ZERO };
                            let preview =
                                crate::preview(&store.snapshot("").0, &changes, agent_timeout, clock);
                            drop(reply.send(preview));
                        }
                        drop(turn);
                    });
                });
            }
        }
    }

    async fn rest(&mut self, inquiries: &mut mpsc::Receiver<Inquiry>) -> Option<Inquiry> {
        let until = |at: Timestamp| at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let pause = self.state.next_timer().map_or(Duration::MAX, until).min(self.tick_interval());
        let next_inquiry = async {
            match inquiries.recv().await {
                Some(inquiry) => inquiry,
                None => std::future::pending().await,
            }
        };
        select_biased! {
            () = self.feed.moved().fuse() => None,
            () = self.presence.announced().fuse() => None,
            inquiry = next_inquiry.fuse() => Some(inquiry),
            () = sleep(pause).fuse() => None,
        }
    }

    async fn commit(&mut self, plan: Plan) -> Result<(), Stopped> {
        let writes = plan.txn.writes().len();
        let refusal = match self.in_sequence(plan.txn.clone()).await {
            Ok(first) => {
                self.conflicts = None;
                tracing::trace!(writes, "committed a plan");
                self.catch_up(first..self.sequence);
                return Ok(());
            }
            Err(CommitError::Closed) => return Err(CommitError::Closed.into()),
            Err(CommitError::Conflict) => {
                self.sequence = self.own_sequence()?;
                self.note_conflict(&plan.txn)
            }
            Err(error @ (CommitError::TooLarge | CommitError::WrittenTwice(_))) => Some(error.to_string()),
            Err(error) => {
                tracing::warn!("a plan did not land: {error}");
                self.fence().await?;
                None
            }
        };
        self.state.undo(&plan, |key| self.store.get(key));
        if let Some(cause) = refusal {
            self.state.refuse(&plan, cause);
        }
        Ok(())
    }

    /// Returns why the plan can never land, if it keeps failing the same check.
    fn note_conflict(&mut self, txn: &Txn) -> Option<String> {
        let fails = |check: &&Check| self.store.get(&check.key).map(|entry| entry.version) != check.version;
        let failed = txn.checks().iter().find(fails)?;
        let before = self.conflicts.take().filter(|(check, _)| check == failed).map_or(0, |(_, count)| count);
        self.conflicts = Some((failed.clone(), before + 1));
        (before + 1 >= MAX_SAME_CONFLICTS)
            .then(|| format!("each plan conflicts with what {} holds", failed.key))
    }

    /// Returns the version of the first write.
    async fn in_sequence(&mut self, mut txn: Txn) -> Result<Version, CommitError> {
        let position = txn.writes().len();
        txn.check(SEQUENCE.into(), Some(self.sequence)).put(SEQUENCE.into(), self.identity.clone());
        let committed = self.store.commit(txn).await?;
        self.sequence = committed.version_of(position);
        Ok(committed.first)
    }

    /// Moves the sequence on, so that an unconfirmed plan has either landed or never will.
    async fn fence(&mut self) -> Result<(), Stopped> {
        loop {
            sleep(RETRY_PAUSE).await;
            self.sequence = self.own_sequence()?;
            match self.in_sequence(Txn::default()).await {
                Ok(_) => return Ok(()),
                Err(CommitError::Closed) => return Err(CommitError::Closed.into()),
                Err(_) => {}
            }
        }
    }

    fn own_sequence(&self) -> Result<Version, Stopped> {
        let own = self.store.get(SEQUENCE).filter(|entry| entry.value == self.identity);
        own.map(|entry| entry.version).ok_or(Stopped::Replaced)
    }
}

fn load(store: &Store, agent_timeout: Duration, clock: Clock) -> (State, Feed) {
    let (entries, feed) = store.snapshot("");
    (State::take_over(&entries, agent_timeout, clock), feed)
}
