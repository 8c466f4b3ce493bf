//! Decides which server leads. The leader rewrites one key, and another takes it when that stops.
//!
//! No clocks are compared: each server measures on its own. Safety does not rest on this at all, since a
//! controller's plans depend on the sequence key, which the next one rewrites.

use std::time::Duration;

use records::keys::LEADER;
use store::{CommitError, Store, Txn, Version};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use super::roster::Roster;

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// After this long without a renewal, the leader gives up and another takes over.
const TERM_TIMEOUT: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    Leading,
    /// With the leader's address.
    Following(String),
    Vacant,
}

pub struct Election {
    store: Store,
    address: String,
    leadership: watch::Sender<Leadership>,
}

impl Election {
    pub fn new(store: Store, address: String) -> Self {
        Self { store, address, leadership: watch::Sender::new(Leadership::Vacant) }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.borrow().clone()
    }

    /// To a subscriber that has seen [`Leadership::Leading`], any change means that the term is over.
    pub fn subscribe(&self) -> watch::Receiver<Leadership> {
        self.leadership.subscribe()
    }

    fn publish(&self, leadership: Leadership) {
        if self.leadership() != leadership {
            match &leadership {
                _ if !self.store.is_shared() => {}
                Leadership::Leading => tracing::info!("this server leads"),
                Leadership::Following(leader) => tracing::info!("the server at {leader} leads"),
                Leadership::Vacant => {}
            }
            self.leadership.send_replace(leadership);
        }
    }

    fn holder(&self) -> Option<(String, Version)> {
        let entry = self.store.get(LEADER)?;
        Some((records::decode(LEADER, &entry.value).unwrap_or_default(), entry.version))
    }

    fn own_version(&self) -> Option<Version> {
        self.holder().filter(|(holder, _)| *holder == self.address).map(|(_, version)| version)
    }

    async fn write_leader_key(&self, from: Option<Version>) -> Result<(), CommitError> {
        let mut txn = Txn::default();
        txn.check(LEADER.into(), from).put(LEADER.into(), records::encode(&self.address));
        self.store.commit(txn).await.map(drop)
    }

    /// Ends any term, and returns when the next one begins.
    pub async fn win(&self) {
        self.publish(Leadership::Vacant);
        let mut seen = None;
        let mut since = Instant::now();
        while self.store.is_shared() {
            let mut feed = self.store.follow(LEADER, self.store.version());
            let holder = self.holder();
            let version = holder.as_ref().map(|(_, version)| *version);
            // Time in which the store takes no writes does not count as the leader's silence.
            let is_excused =
                matches!(self.store.trouble(), Some(CommitError::Unavailable(_) | CommitError::Full(_)));
            if version != seen || is_excused {
                seen = version;
                since = Instant::now();
            }
            match holder {
                Some((leader, _)) if leader != self.address && since.elapsed() < TERM_TIMEOUT => {
                    self.publish(Leadership::Following(leader));
                }
                _ if self.write_leader_key(version).await.is_ok() => break,
                _ => self.publish(Leadership::Vacant),
            }
            drop(timeout(PAUSE, feed.moved()).await);
        }
        self.publish(Leadership::Leading);
    }

    /// Keeps the term going, and returns when another server leads, or could. This server's agents are then
    /// free to find that one.
    pub async fn hold(&self, roster: &Roster) {
        if !self.store.is_shared() {
            return std::future::pending().await;
        }
        let mut renewed = Instant::now();
        while let Some(version) = self.own_version() {
            let started = Instant::now();
            if renewed.elapsed() >= RENEW_EVERY {
                let renewal = async {
                    self.store.catch_up().await?;
                    // A lone server skips the write, so that an idle cluster writes nothing.
                    if roster.addresses().len() > 1 {
                        self.write_leader_key(Some(version)).await
                    } else {
                        Ok(())
                    }
                };
                match timeout_at(renewed + TERM_TIMEOUT, renewal).await {
                    // Nobody can take over in a full store.
                    Ok(Ok(()) | Err(CommitError::Full(_))) => renewed = started,
                    Ok(Err(_)) if renewed.elapsed() < TERM_TIMEOUT => {}
                    _ => {
                        return tracing::warn!(
                            "this server stops leading: it has not reached etcd for {TERM_TIMEOUT:?}"
                        );
                    }
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Lets another server take over at once.
    pub async fn resign(&self) {
        self.publish(Leadership::Vacant);
        let release = async {
            while let Some(version) = self.own_version() {
                let mut txn = Txn::default();
                txn.check(LEADER.into(), Some(version)).delete(LEADER.into());
                if self.store.commit(txn).await != Err(CommitError::Conflict) {
                    break;
                }
            }
        };
        drop(timeout(RENEW_EVERY, release).await);
    }
}
