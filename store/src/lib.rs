//! Versioned values, transactions and watches, on an embedded file or on etcd.
//!
//! A commit returns once it is durable and visible to readers. Reads never leave memory. Every change
//! has its own version, and versions only rise.

mod batch;
mod embedded;
mod error;
mod etcd;
mod feed;
mod file;
mod health;
mod history;
mod metrics;
mod mirror;
mod replica;
mod scan;
mod txn;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Instant};

use bytes::Bytes;
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot};

use crate::{batch::Request, etcd::Probe, health::Health, metrics::Commits, mirror::Mirror};
pub use crate::{
    error::{CloseError, CommitError, Damage, Expired, OpenError},
    etcd::EtcdConfig,
    feed::Feed,
    history::HISTORY_BYTES,
    mirror::{Change, Entry},
    replica::Replica,
    scan::{SCAN_BYTES, Scan},
    txn::{Check, Committed, Key, Txn, Version, Write},
};

/// The version of the stored data's layout, the values' included. A store of a newer one is refused.
pub const FORMAT: u32 = 1;

/// Writers past this many wait for room in the queue.
const QUEUED_COMMITS: usize = 1024;

/// The least that versions jump by when everything is replaced.
const JUMP: Version = 1 << 32;

/// All that a store holds.
pub type Contents = BTreeMap<Key, Bytes>;

#[derive(Clone)]
pub struct Store {
    mirror: Arc<Mirror>,
    health: Arc<Health>,
    queue: mpsc::Sender<Request>,
    /// Only etcd has other writers to catch up with.
    probe: Option<Probe>,
    commits: Commits,
}

impl Store {
    /// Opens or creates an embedded store, which one process at a time can have open.
    pub fn open(file: &Path) -> Result<Self, OpenError> {
        let ((queue, requests), health) = (mpsc::channel(QUEUED_COMMITS), Arc::<Health>::default());
        Ok(Self {
            mirror: embedded::start(file, health.clone(), requests)?,
            health,
            queue,
            probe: None,
            commits: Commits::new(),
        })
    }

    pub async fn connect(config: EtcdConfig) -> Result<Self, OpenError> {
        let ((queue, requests), health) = (mpsc::channel(QUEUED_COMMITS), Arc::<Health>::default());
        let (mirror, probe) = etcd::start(config, health.clone(), requests).await?;
        Ok(Self { mirror, health, queue, probe: Some(probe), commits: Commits::new() })
    }

    /// Whether other processes can have this store open too.
    pub fn is_shared(&self) -> bool {
        self.probe.is_some()
    }

    /// Returns once reads show every commit that any process has seen acknowledged.
    pub async fn catch_up(&self) -> Result<(), CommitError> {
        match &self.probe {
            Some(probe) => probe.catch_up().await,
            None => Ok(()),
        }
    }

    /// Puts `contents` in the place of everything, all or nothing. Every feed expires, and versions go
    /// on from far above both the current one and `above`.
    pub async fn replace(&self, contents: Contents, above: Version) -> Result<(), CommitError> {
        for (key, value) in &contents {
            Txn::default().put(key.clone(), value.clone()).check_limits()?;
        }
        let (reply, outcome) = oneshot::channel();
        let request = Request::Replace(contents, self.version().max(above) + JUMP, reply);
        self.queue.send(request).await.map_err(|_| CommitError::Closed)?;
        outcome.await.map_err(|_| CommitError::Closed)?
    }

    /// Makes all the writes if all the checks hold, and none otherwise. After a conflict, reads show
    /// the change that caused it.
    pub async fn commit(&self, txn: Txn) -> Result<Committed, CommitError> {
        txn.check_limits()?;
        let ((reply, outcome), start) = (oneshot::channel(), Instant::now());
        self.queue.send(Request::Commit(txn, reply)).await.map_err(|_| CommitError::Closed)?;
        let outcome = outcome.await.map_err(|_| CommitError::Closed)?;
        self.commits.record(&outcome, start.elapsed());
        outcome
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.commits.register(registry);
    }

    /// Finishes the queued commits, and lets go of the file or the connection. After that, an embedded
    /// store is all in its one file.
    pub async fn close(&self) -> Result<(), CloseError> {
        let (reply, outcome) = oneshot::channel();
        drop(self.queue.send(Request::Close(reply)).await);
        self.queue.closed().await;
        // With no answer, it had been closed before.
        outcome.await.unwrap_or(Ok(()))
    }

    /// The version of the latest change.
    pub fn version(&self) -> Version {
        self.mirror.version()
    }

    pub fn get(&self, key: &str) -> Option<Entry> {
        self.mirror.get(key)
    }

    /// Everything under a prefix in key order, and a feed of the changes from then on.
    pub fn snapshot(&self, prefix: &str) -> (Vec<Entry>, Feed) {
        let (entries, version) = self.mirror.snapshot(prefix);
        (entries, self.follow(prefix, version))
    }

    /// The entries under a prefix, after the key `after`, as they were at a recent version. Unlike a
    /// snapshot, it may be kept for a slow client.
    pub fn scan(&self, prefix: &str, after: &str, at: Version) -> Result<Scan, Expired> {
        self.mirror.scan(prefix, after, at)
    }

    /// Up to `limit` entries under a prefix, after the key `after`, as they were at a recent version.
    pub fn page(&self, prefix: &str, after: &str, limit: usize, at: Version) -> Result<Vec<Entry>, Expired> {
        let mut scan = self.scan(prefix, after, at)?;
        std::iter::from_fn(|| scan.next_entry().transpose()).take(limit).collect()
    }

    /// The changes under a prefix that come after a version.
    pub fn follow(&self, prefix: &str, after: Version) -> Feed {
        Feed::new(self.mirror.clone(), prefix.into(), after)
    }

    /// Why writes are failing, if they are.
    pub fn trouble(&self) -> Option<CommitError> {
        self.health.trouble()
    }
}
