//! One agent's connection, from its welcome until it breaks.

use std::{
    collections::HashMap,
    convert::Infallible,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::future::join_all;
use protocol::{
    Sighting,
    lane::Lane,
    link::{Down, Health, Hello, Report, Up},
};
use store::{Key, Txn};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use uuid::Uuid;

use super::{
    briefing::Outgoing,
    context::Context,
    heartbeats,
    hub::Attachment,
    join,
    questions::Answers,
    reports::{self, Reporter},
    wire::{Ended, Received, Sink, Source},
};
use crate::{error::ApiError, servers::Standing};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Session<'a> {
    app: &'a Context,
    hello: &'a Hello,
    name: Arc<str>,
    agent: Reporter,
    heartbeat: Notify,
    /// When the latest heartbeat was sent, and the latest for which this server was found to lead.
    heard: watch::Sender<Duration>,
    confirmed: watch::Sender<Duration>,
    pong: watch::Sender<Bytes>,
    /// The latest report for each live Task, so a slow store neither blocks heartbeats nor grows a queue.
    unrecorded: Mutex<HashMap<Uuid, (Key, Report)>>,
    unrecorded_health: Mutex<Option<Health>>,
    reported: Notify,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Session<'a> {
    pub async fn run(
        app: &'a Context,
        hello: &'a Hello,
        mut term: watch::Receiver<Standing>,
        sink: Sink,
        source: Source,
    ) {
        let session = Self {
            app,
            hello,
            name: hello.name.as_str().into(),
            agent: Reporter { incarnation: hello.incarnation(), address: hello.address.clone() },
            heartbeat: Notify::new(),
            heard: watch::Sender::default(),
            confirmed: watch::Sender::default(),
            pong: watch::Sender::default(),
            unrecorded: Mutex::default(),
            unrecorded_health: Mutex::default(),
            reported: Notify::new(),
        };
        let name = &session.name;
        let attachment = app.hub.attach(hello, || app.presence.announce(name, Sighting::Heard));
        let news = attachment.news.clone();
        let answers = attachment.questions.answers();
        tracing::info!(agent = &**name, "connected");
        let heard = session.heard.subscribe();
        let confirmed = session.confirmed.subscribe();
        let Err(ended) = tokio::select! {
            ended = session.listen(source, answers) => ended,
            ended = session.speak(sink, attachment, confirmed) => ended,
            _ = term.changed() => Err(Ended::TermOver),
            never = session.record_reports() => Ok(never),
            ended = session.confirm_heartbeats(heard) => ended,
        };
        app.hub.detach(name, &news, || app.presence.announce(name, Sighting::Disconnected));
        tracing::info!(agent = &**name, "disconnected: {ended}");
    }

    async fn listen(&self, mut source: Source, answers: Answers) -> Result<Infallible, Ended> {
        loop {
            // The controller decides when an agent is lost. This only clears dead connections away.
            match source.receive(2 * self.app.agent_timeout).await? {
                Received::Message(message) => self.hear(message, &answers)?,
                Received::Piece => answers.note_progress(),
                Received::Pong(payload) => drop(self.pong.send_replace(payload)),
            }
        }
    }

    fn hear(&self, message: Up, answers: &Answers) -> Result<(), Ended> {
        match message {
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
                    let key = self.app.hub.live_key(&self.name, report.task)?;
                    Some((report.task, (key, report.shortened())))
                });
                lock(&self.unrecorded).extend(own);
                self.reported.notify_one();
            }
            Up::Answer { id, answer } => answers.deliver(id, answer),
        }
        Ok(())
    }

    /// The briefing goes through the lane, and everything else passes it.
    async fn speak(
        &self,
        mut sink: Sink,
        mut attachment: Attachment,
        mut confirmed: watch::Receiver<Duration>,
    ) -> Result<Infallible, Ended> {
        let is_paced = self.hello.is_paced();
        let mut lane = Lane::new(is_paced);
        let mut pong = self.pong.subscribe();
        let mut servers = self.app.roster.subscribe();
        servers.mark_changed();
        let mut has_news = true;
        loop {
            loop {
                if let Some(frame) = lane.next_frame(Instant::now()) {
                    sink.send_frame(frame).await?;
                } else if lane.is_free()
                    && let Some(message) = self.brief(&mut attachment, &mut has_news)?
                {
                    lane.begin(message);
                } else {
                    break;
                }
            }
            tokio::select! {
                () = self.heartbeat.notified() => sink.send(&Down::HeartbeatAnswer).await?,
                Ok(()) = confirmed.changed() => {
                    let sent = *confirmed.borrow_and_update();
                    attachment.briefing.owe_renewal(sent);
                    let tasks = self.app.hub.leased(&self.name, &attachment.news).ok_or(Ended::Replaced)?;
                    if is_paced && !tasks.is_empty() {
                        sink.send(&Down::RenewalOf { sent, tasks }).await?;
                    }
                }
                Ok(()) = pong.changed() => lane.hear_pong(&pong.borrow_and_update(), Instant::now()),
                Ok(()) = servers.changed() => sink.send(&Down::Servers(self.app.roster.addresses())).await?,
                () = attachment.news.notified() => has_news = true,
                question = attachment.questions.next() => sink.send(&question.ok_or(Ended::Replaced)?).await?,
            }
        }
    }

    /// The briefing's next message, if there is anything to say.
    fn brief(&self, attachment: &mut Attachment, has_news: &mut bool) -> Result<Option<Arc<String>>, Ended> {
        loop {
            match attachment.briefing.pop() {
                Some(Outgoing::Message(message)) => return Ok(Some(serde_json::to_string(&message)?.into())),
                Some(Outgoing::Input(message)) => return Ok(Some(message)),
                None if mem::take(has_news) || attachment.briefing.is_behind() => {
                    let changed = self.app.hub.take_changed(&self.name, &attachment.news);
                    attachment.briefing.begin_round(&self.app.store, changed.ok_or(Ended::Replaced)?);
                }
                None => return Ok(None),
            }
        }
    }

    async fn confirm_heartbeats(&self, mut heard: watch::Receiver<Duration>) -> Result<Infallible, Ended> {
        let Context { store, presence, .. } = self.app;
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
            join::record_health(
                store,
                &self.name,
                &self.agent.incarnation,
                health,
                &self.hello.abilities.withheld_runtimes,
            )
            .await?;
        }
        let chunks = batch.chunks(Txn::MAX_CHECKS).map(|chunk| reports::record(store, &self.agent, chunk));
        join_all(chunks).await.into_iter().collect()
    }
}
