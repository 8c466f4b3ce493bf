//! Replaces everything: writes a new era beside the current one, and then switches to it.

use etcd_client::{Compare, CompareOp, DeleteOptions, KvClient, TxnOp};
use tokio::time::timeout;

use super::{
    Link, REQUEST_TIMEOUT,
    encoding::{self, DATA, ERA, Era, NEXT_ERA},
    operation, send, tick,
};
use crate::{CommitError, Contents, Txn, Version};

pub async fn replace(link: &Link, contents: Contents, floor: Version) -> Result<(), CommitError> {
    let mut kv = link.members.client().kv_client();
    let current = link.position.borrow().era;
    // What an interrupted replacement left behind goes first.
    let leftovers = [
        TxnOp::put(NEXT_ERA, "", None),
        erase(DATA, &current.prefix()),
        erase(&encoding::end_of(&current.prefix()), &encoding::end_of(DATA)),
    ];
    let begun_at =
        step(&mut kv, Compare::value(ERA, CompareOp::Equal, current.to_string()), leftovers).await?;
    let next = Era::starting(begun_at, floor);
    let still_ours = Compare::mod_revision(NEXT_ERA, CompareOp::Equal, begun_at);

    for txn in transactions(contents) {
        // etcd holds only a request with a plain put to its quota.
        if let Err(error) = step(&mut kv, still_ours.clone(), [operation(next, &txn, 0), tick(0)]).await {
            erase_era(&mut kv, next).await;
            return Err(error);
        }
    }
    let switch = [TxnOp::delete(NEXT_ERA, None), TxnOp::put(ERA, next.to_string(), None), tick(0)];
    let revision = match step(&mut kv, still_ours, switch).await {
        Ok(revision) => revision,
        Err(error) => match timeout(REQUEST_TIMEOUT, switched_after_all(&mut kv, next)).await {
            Ok(Ok(Some(revision))) => revision,
            Ok(Ok(None)) => {
                erase_era(&mut kv, next).await;
                return Err(error);
            }
            _ => return Err(CommitError::Unconfirmed(error.to_string())),
        },
    };
    // Reading the new era takes as long as it is large, so this has no limit of time.
    drop(link.position.subscribe().wait_for(|position| position.revision >= revision).await);
    erase_era(&mut kv, current).await;
    Ok(())
}

/// Returns the revision. A conflict means that another replacement has begun.
async fn step(
    kv: &mut KvClient,
    check: Compare,
    operations: impl Into<Vec<TxnOp>>,
) -> Result<i64, CommitError> {
    let (revision, response) = send(kv, etcd_client::Txn::new().when([check]).and_then(operations)).await?;
    if response.succeeded() { Ok(revision) } else { Err(CommitError::Conflict) }
}

/// The revision of a switch that seemed to fail. With the key of the next era gone, it has landed or never will.
async fn switched_after_all(kv: &mut KvClient, era: Era) -> Result<Option<i64>, etcd_client::Error> {
    kv.delete(NEXT_ERA, None).await?;
    let stored = kv.get(ERA, None).await?;
    let ours = stored.kvs().iter().find(|pair| pair.value() == era.to_string().as_bytes());
    Ok(ours.map(|pair| pair.mod_revision()))
}

fn erase(from: &str, to: &str) -> TxnOp {
    TxnOp::delete(from, Some(DeleteOptions::new().with_range(to)))
}

/// Not in a transaction, which a full etcd would refuse. If this fails, the next replacement sees to it.
async fn erase_era(kv: &mut KvClient, era: Era) {
    drop(timeout(REQUEST_TIMEOUT, kv.delete(era.prefix(), Some(DeleteOptions::new().with_prefix()))).await);
}

fn transactions(contents: Contents) -> Vec<Txn> {
    let mut txns = Vec::<Txn>::new();
    for (key, value) in contents {
        let has_room = |txn: &Txn| {
            txn.writes().len() < Txn::MAX_WRITES && txn.bytes() + key.len() + value.len() <= Txn::MAX_BYTES
        };
        if !txns.last().is_some_and(has_room) {
            txns.push(Txn::default());
        }
        txns.last_mut().map(|txn| txn.put(key, value));
    }
    txns
}
