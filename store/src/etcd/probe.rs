//! Asks etcd how far it has come: for readers that must not be behind, and to notice an outage and its end.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Link, RETRY_PAUSE};
use crate::{CommitError, health::Health};

const INTERVAL: Duration = Duration::from_secs(1);
/// In an outage, how long a caller waits to see whether it has just ended.
const OUTAGE_TIMEOUT: Duration = Duration::from_millis(300);
/// Callers past this many wait to join the queue.
const QUEUED: usize = 4096;

type Reply = oneshot::Sender<Result<(), CommitError>>;

#[derive(Clone)]
pub struct Probe {
    waiting: mpsc::Sender<Reply>,
    health: Arc<Health>,
}

impl Probe {
    /// The future has to run for the probe to answer.
    pub(super) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (waiting, callers) = mpsc::channel(QUEUED);
        (Self { waiting, health: link.health.clone() }, run(link, callers))
    }

    pub async fn catch_up(&self) -> Result<(), CommitError> {
        let exchange = async {
            let (reply, outcome) = oneshot::channel();
            self.waiting.send(reply).await.map_err(|_| CommitError::Closed)?;
            outcome.await.map_err(|_| CommitError::Closed)?
        };
        match self.health.trouble_reaching() {
            None => exchange.await,
            Some(_) => {
                let outcome = timeout(OUTAGE_TIMEOUT, exchange).await;
                outcome.unwrap_or_else(|_| self.health.trouble_reaching().map_or(Ok(()), Err))
            }
        }
    }
}

/// All who are waiting when a read begins share it.
async fn run(link: Arc<Link>, mut callers: mpsc::Receiver<Reply>) {
    let mut replies = Vec::new();
    let mut pause = INTERVAL;
    while timeout(pause, callers.recv_many(&mut replies, QUEUED)).await != Ok(0) {
        let outcome = catch_up(&link).await.map_err(CommitError::Unavailable);
        link.health.set_reaching(outcome.clone().err());
        if outcome.is_err() {
            replies.extend(std::iter::from_fn(|| callers.try_recv().ok()));
        }
        pause = if outcome.is_ok() { INTERVAL } else { RETRY_PAUSE };
        replies.drain(..).for_each(|reply| drop(reply.send(outcome.clone())));
    }
}

async fn catch_up(link: &Link) -> Result<(), String> {
    let seen = link.position.borrow().revision;
    let head = link.members.head().await?;
    if head.kvs().is_empty() || head.header().is_some_and(|header| header.revision() < seen) {
        link.give_up(
            "etcd has lost writes that it had acknowledged; restart the servers and the agents".into(),
        );
    }
    if let Some(cause) = link.fatal.get() {
        return Err(cause.clone());
    }
    link.reach(head.kvs()[0].mod_revision()).await
}
