//! One agent's connection, from its welcome until it breaks.

use std::{
    collections::HashMap,
    convert::Infallible,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crds::Runtime;
use futures::future::join_all;
use protocol::{
    Sighting,
    link::{Answer, Down, Health, Hello, Report, Up},
};
use store::{Key, Txn};
use tokio::{
    sync::{Notify, oneshot, watch},
    time::sleep,
};
use uuid::Uuid;

use super::{
    assignments, heartbeats,
    hub::{Attachment, Changed},
    join,
    reports::{self, Reporter},
    wire::{Ended, Sink, Source, receive, send},
};
use crate::{App, error::ApiError, servers::Standing};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Session<'a> {
    app: &'a App,
    name: Arc<str>,
    agent: Reporter,
    withheld_runtimes: &'a [Runtime],
    heartbeat: Notify,
    /// When the latest heartbeat was sent, and the latest for which this server was found to lead.
    heard: watch::Sender<Duration>,
    confirmed: watch::Sender<Duration>,
    /// The latest report for each live Task, so a slow store neither blocks heartbeats nor grows a queue.
    unrecorded: Mutex<HashMap<Uuid, (Key, Report)>>,
    unrecorded_health: Mutex<Option<Health>>,
    reported: Notify,
    unanswered: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Session<'a> {
    pub async fn run(
        app: &'a App,
        hello: &'a Hello,
        mut term: watch::Receiver<Standing>,
        sink: Sink,
        source: Source,
    ) {
        let (heartbeat, unrecorded, unrecorded_health, reported, unanswered) = Default::default();
        let agent = Reporter { incarnation: hello.incarnation(), address: hello.address.clone() };
        let name: Arc<str> = hello.name.as_str().into();
        let (heard, confirmed) = Default::default();
        let session = Self {
            app,
            name,
            agent,
            withheld_runtimes: &hello.abilities.withheld_runtimes,
            heartbeat,
            heard,
            confirmed,
            unrecorded,
            unrecorded_health,
            reported,
            unanswered,
        };
        let name = &session.name;
        let (attachment, all) = app.hub.attach(name, || app.presence.announce(name, Sighting::Heard));
        let news = attachment.news.clone();
        tracing::info!(agent = &**name, "connected");
        let (heard, confirmed) = (session.heard.subscribe(), session.confirmed.subscribe());
        let Err(ended) = tokio::select! {
            ended = session.listen(source) => ended,
            ended = session.speak(sink, attachment, all, confirmed) => ended,
            _ = term.changed() => Err(Ended::TermOver),
            never = session.record_reports() => Ok(never),
            ended = session.confirm_heartbeats(heard) => ended,
        };
        app.hub.detach(name, &news, || app.presence.announce(name, Sighting::Disconnected));
        tracing::info!(agent = &**name, "disconnected: {ended}");
    }

    async fn listen(&self, mut source: Source) -> Result<Infallible, Ended> {
        loop {
            // The controller decides when an agent is lost. This only clears dead connections away.
            match receive(&mut source, 2 * self.app.agent_timeout).await? {
                Up::Hello(_) => return Err(Ended::OutOfTurn),
                Up::Heartbeat { sent } => {
                    if !heartbeats::is_registered(&self.app.store, &self.name, &self.agent.incarnation) {
                        return Err(Ended::Deleted);
                    }
                    self.app.presence.note(&self.name, Sighting::Heard);
                    self.heartbeat.notify_one();
                    self.heard.send_replace(sent);
                }
                Up::Health(health) => {
                    *lock(&self.unrecorded_health) = Some(health);
                    self.reported.notify_one();
                }
                Up::Reports(reports) => {
                    let own = reports.into_iter().filter_map(|report| {
                        Some((report.task, (self.app.hub.live_key(&self.name, report.task)?, report)))
                    });
                    lock(&self.unrecorded).extend(own);
                    self.reported.notify_one();
                }
                Up::Answer { id, answer } => {
                    drop(lock(&self.unanswered).remove(&id).map(|reply| reply.send(answer)))
                }
            }
        }
    }

    async fn speak(
        &self,
        mut sink: Sink,
        mut attachment: Attachment,
        all: Changed,
        mut confirmed: watch::Receiver<Duration>,
    ) -> Result<Infallible, Ended> {
        let assemble = |changed, complete| {
            Down::Assignments(assignments::assemble(
                &self.app.store,
                &self.agent.incarnation,
                changed,
                complete,
            ))
        };
        let (mut message, mut id) = (assemble(all, true), 0);
        let mut servers = self.app.roster.subscribe();
        servers.mark_changed();
        loop {
            send(&mut sink, &message).await?;
            message = tokio::select! {
                () = self.heartbeat.notified() => Down::HeartbeatAnswer,
                Ok(()) = confirmed.changed() => {
                    let sent = *confirmed.borrow_and_update();
                    // The agent must know which tasks have been given up before it renews the others.
                    let changed = self.app.hub.take_changed(&self.name, &attachment.news).ok_or(Ended::Replaced)?;
                    if !changed.tasks.is_empty() {
                        send(&mut sink, &assemble(changed, false)).await?;
                    }
                    Down::Renewal { sent }
                }
                Ok(()) = servers.changed() => Down::Servers(self.app.roster.addresses()),
                () = attachment.news.notified() => {
                    assemble(self.app.hub.take_changed(&self.name, &attachment.news).ok_or(Ended::Replaced)?, false)
                }
                asked = attachment.questions.recv() => {
                    let (question, reply) = asked.ok_or(Ended::Replaced)?;
                    id += 1;
                    let mut unanswered = lock(&self.unanswered);
                    unanswered.retain(|_, reply| !reply.is_closed());
                    unanswered.insert(id, reply);
                    Down::Question { id, question }
                }
            };
        }
    }

    async fn confirm_heartbeats(&self, mut heard: watch::Receiver<Duration>) -> Result<Infallible, Ended> {
        let App { store, presence, .. } = self.app;
        while heard.changed().await.is_ok() {
            let sent = *heard.borrow_and_update();
            if store.catch_up().await.is_ok() && heartbeats::may_renew(store, presence) {
                self.confirmed.send_replace(sent);
            }
        }
        Err(Ended::Closed)
    }

    async fn record_reports(&self) -> Infallible {
        loop {
            self.reported.notified().await;
            let batch: Vec<_> = mem::take(&mut *lock(&self.unrecorded)).into_values().collect();
            let health = lock(&self.unrecorded_health).take();
            while let Err(error) = self.record(health.as_ref(), &batch).await {
                tracing::debug!(agent = &*self.name, "reports are not stored yet: {error}");
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Health goes first, so that what a fault cost is not placed here again.
    async fn record(&self, health: Option<&Health>, batch: &[(Key, Report)]) -> Result<(), ApiError> {
        let store = &self.app.store;
        if let Some(health) = health {
            join::record_health(store, &self.name, &self.agent.incarnation, health, self.withheld_runtimes)
                .await?;
        }
        let chunks = batch.chunks(Txn::MAX_CHECKS).map(|chunk| reports::record(store, &self.agent, chunk));
        join_all(chunks).await.into_iter().collect()
    }
}
