//! The etcd back end. It works within etcd's stock limits.

mod encoding;
mod follower;
mod members;
mod probe;
mod replace;
mod space;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use etcd_client::{Compare, CompareOp, KvClient, TxnOp, TxnOpResponse, TxnResponse};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::timeout,
};

use self::{
    encoding::{ERA, Era, HEAD},
    members::{Members, describe},
};
pub use self::{members::EtcdConfig, probe::Probe};
use crate::{
    CommitError, Committed, Contents, OpenError, Txn, Version, Write,
    batch::{self, Backend, Outcome, Request},
    health::Health,
    mirror::Mirror,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// etcd allows 128 operations, summed over the widest list at each level of nesting. A request here
/// has up to 32 transactions, each with up to 64 checks and 64 chunks, each with up to 32 writes.
const WRITES_PER_CHUNK: usize = 32;

/// History is dropped by volume, because one large Job writes more than etcd's quota within minutes.
const COMPACT_EVERY_BYTES: usize = 64 << 20;
/// About what etcd keeps for a request, beside its transactions.
const REQUEST_BYTES: usize = 256;

/// How etcd and its gRPC server refuse a request that is past `--max-request-bytes` or `--max-txn-ops`.
const TOO_LARGE: [&str; 3] = ["request is too large", "too many operations", "message larger than max"];

/// How far the mirror has come.
#[derive(Clone, Copy)]
struct Position {
    era: Era,
    revision: i64,
}

/// What the writer, the follower and the probe share.
struct Link {
    members: Members,
    mirror: Arc<Mirror>,
    position: watch::Sender<Position>,
    health: Arc<Health>,
    /// Why this process must never write again.
    fatal: OnceLock<String>,
}

impl Link {
    async fn reach(&self, revision: i64) -> Result<(), String> {
        let mut position = self.position.subscribe();
        let reached = timeout(REQUEST_TIMEOUT, position.wait_for(|it| it.revision >= revision)).await;
        reached.map(drop).map_err(|_| format!("this server is more than {REQUEST_TIMEOUT:?} behind etcd"))
    }

    fn give_up(&self, cause: String) {
        let cause = self.fatal.get_or_init(|| cause);
        self.health.set_reaching(Some(CommitError::Unavailable(cause.clone())));
    }
}

struct Etcd {
    link: Arc<Link>,
    probe: Probe,
    /// The next compaction goes up to here, which leaves other readers one interval to keep up.
    compact_to: i64,
    bytes_since_compaction: usize,
    /// Dropping these ends the follower, the probe and any compaction.
    background: JoinSet<()>,
    reclaiming: JoinSet<()>,
}

pub(crate) async fn start(
    config: EtcdConfig,
    health: Arc<Health>,
    requests: mpsc::Receiver<Request>,
) -> Result<(Arc<Mirror>, Probe), OpenError> {
    let members = Members::new(config).await?;
    members.head().await.map_err(OpenError::Etcd)?;
    let snapshot = follower::load(&members.client()).await?;
    let mirror = Arc::new(Mirror::new(snapshot.entries, snapshot.version));
    let link = Arc::new(Link {
        members,
        mirror: mirror.clone(),
        position: watch::Sender::new(snapshot.position),
        health: health.clone(),
        fatal: OnceLock::new(),
    });

    let (probe, probing) = Probe::new(link.clone());
    let mut background = JoinSet::new();
    background.spawn(follower::follow(link.clone()));
    background.spawn(probing);
    let backend = Etcd {
        link,
        probe: probe.clone(),
        compact_to: snapshot.position.revision,
        bytes_since_compaction: 0,
        background,
        reclaiming: JoinSet::new(),
    };
    tokio::spawn(batch::serve(backend, health, requests));
    Ok((mirror, probe))
}

/// Returns the revision with the response.
async fn send(kv: &mut KvClient, request: etcd_client::Txn) -> Result<(i64, TxnResponse), CommitError> {
    let answer = timeout(REQUEST_TIMEOUT, kv.txn(request)).await;
    let answer = answer
        .map_err(|_| CommitError::Unconfirmed(format!("etcd gave no answer in {REQUEST_TIMEOUT:?}")))?;
    let response = answer.map_err(|error| match describe(&error) {
        cause if cause.contains("database space exceeded") => CommitError::Full(
            "etcd has reached its quota; if this lasts, raise its --quota-backend-bytes".into(),
        ),
        cause if TOO_LARGE.iter().any(|words| cause.contains(words)) => CommitError::TooLarge,
        cause => CommitError::Unconfirmed(format!("etcd: {cause}")),
    })?;
    Ok((response.header().map_or(0, |header| header.revision()), response))
}

/// The last write of a request.
fn tick(position: usize) -> TxnOp {
    TxnOp::put(HEAD, encoding::value(position, b""), None)
}

/// One transaction as an operation of the request, with its writes numbered from `first`.
fn operation(era: Era, txn: &Txn, first: usize) -> TxnOp {
    let prefix = era.prefix();
    let checks = txn.checks().iter().map(|check| {
        let revision = check.version.map_or(0, |version| era.revision(version));
        Compare::mod_revision(format!("{prefix}{}", check.key), CompareOp::Equal, revision)
    });
    let mut positions = first..;
    let chunks = txn.writes().chunks(WRITES_PER_CHUNK).map(|chunk| {
        let writes = chunk.iter().zip(&mut positions).map(|(Write { key, value }, position)| match value {
            Some(value) => TxnOp::put(format!("{prefix}{key}"), encoding::value(position, value), None),
            None => TxnOp::delete(format!("{prefix}{key}"), None),
        });
        TxnOp::txn(etcd_client::Txn::new().and_then(writes.collect::<Vec<_>>()))
    });
    TxnOp::txn(etcd_client::Txn::new().when(checks.collect::<Vec<_>>()).and_then(chunks.collect::<Vec<_>>()))
}

impl Etcd {
    async fn commit_together(&mut self, txns: &[Txn]) -> Result<Vec<Outcome>, CommitError> {
        // After a failure, a member that works is found first. If there is none, the refusal is certain.
        if self.link.health.trouble().is_some() {
            self.probe.catch_up().await?;
        }
        let era = self.link.position.borrow().era;
        let mut operations = Vec::new();
        let mut firsts = Vec::new();
        let mut position = 0;
        for txn in txns {
            operations.push(operation(era, txn, position));
            firsts.push(position);
            position += txn.writes().len();
        }
        operations.push(tick(position));
        let in_era = Compare::value(ERA, CompareOp::Equal, era.to_string());
        let request = etcd_client::Txn::new().when([in_era]).and_then(operations).or_else([tick(0)]);
        let (revision, response) = send(&mut self.link.members.client().kv_client(), request).await?;
        self.link.reach(revision).await.map_err(CommitError::Unconfirmed)?;
        self.compact_when_due(txns.iter().map(Txn::bytes).sum(), revision);

        let mut responses = response.op_responses().into_iter();
        let outcomes = firsts.into_iter().map(|first| match responses.next() {
            Some(TxnOpResponse::Txn(txn)) if txn.succeeded() => {
                Ok(Committed { first: era.version(revision, first) })
            }
            _ => Err(CommitError::Conflict),
        });
        Ok(outcomes.collect())
    }

    async fn commit_singly(&mut self, txns: &[Txn]) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for txn in txns.chunks(1) {
            match self.commit_together(txn).await {
                Ok(outcome) => outcomes.extend(outcome),
                Err(CommitError::TooLarge) => outcomes.push(Err(CommitError::TooLarge)),
                Err(error) => {
                    outcomes.resize(txns.len(), Err(error));
                    break;
                }
            }
        }
        outcomes
    }

    fn compact_when_due(&mut self, bytes: usize, revision: i64) {
        self.bytes_since_compaction += bytes + REQUEST_BYTES;
        if self.bytes_since_compaction < COMPACT_EVERY_BYTES {
            return;
        }
        self.bytes_since_compaction = 0;
        let mut client = self.link.members.client();
        let up_to = std::mem::replace(&mut self.compact_to, revision);
        while self.background.try_join_next().is_some() {}
        self.background.spawn(async move {
            if let Err(error) = client.compact(up_to, None).await {
                tracing::debug!("etcd did not compact: {}", describe(&error));
            }
        });
    }
}

impl Backend for Etcd {
    const MAX_TXNS: usize = 31;
    const MAX_WRITES: usize = encoding::POSITIONS - 1;
    const MAX_BYTES: usize = Txn::MAX_BYTES;

    async fn commit(&mut self, txns: Vec<Txn>) -> Result<Vec<Outcome>, CommitError> {
        match self.commit_together(&txns).await {
            // An etcd with lowered limits may refuse a batch, and take each of its transactions.
            Err(CommitError::TooLarge) if txns.len() > 1 => Ok(self.commit_singly(&txns).await),
            outcomes => outcomes,
        }
    }

    async fn replace(&mut self, contents: Contents, floor: Version) -> Result<(), CommitError> {
        self.probe.catch_up().await?;
        replace::replace(&self.link, contents, floor).await
    }

    async fn recover(&mut self) -> Result<(), CommitError> {
        let outcome = self.commit(Vec::new()).await.map(drop);
        self.reclaiming.try_join_next();
        if matches!(outcome, Err(CommitError::Full(_))) && self.reclaiming.is_empty() {
            self.reclaiming.spawn(space::reclaim(self.link.clone()));
        }
        outcome
    }
}
