//! One connection, from the welcome until it breaks.

use std::{convert::Infallible, time::Duration};

use protocol::link::{Answer, Down, Health, Up};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, timeout},
};

use super::{Broken, outbox::Outbox, servers::Servers, shelf::Shelf, wire::Wire};
use crate::{linux::clock, worker::Worker};

pub const HEARTBEATS_PER_TIMEOUT: u32 = 6;

pub struct Conversation<'a> {
    wire: Wire,
    agent_timeout: Duration,
    worker: &'a mut Worker,
    servers: &'a mut Servers,
    shelf: Shelf,
    outbox: Outbox,
    answering: JoinSet<(u64, Answer)>,
    unanswered_heartbeats: u32,
}

impl<'a> Conversation<'a> {
    pub fn new(
        mut wire: Wire,
        agent_timeout: Duration,
        is_paced: bool,
        worker: &'a mut Worker,
        servers: &'a mut Servers,
    ) -> Self {
        wire.send_in_pieces(is_paced);
        Self {
            wire,
            agent_timeout,
            worker,
            servers,
            shelf: Shelf::default(),
            outbox: Outbox::new(is_paced),
            answering: JoinSet::new(),
            unanswered_heartbeats: 0,
        }
    }

    pub async fn run(mut self, health: &mut watch::Receiver<Health>) -> Result<Infallible, Broken> {
        let mut heartbeats = interval(self.agent_timeout / HEARTBEATS_PER_TIMEOUT);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut urgent = Vec::new();
            tokio::select! {
                message = self.wire.receive() => message?.map_or(Ok(()), |message| self.hear(message))?,
                reports = self.worker.progress() => self.outbox.add_reports(reports),
                Ok(()) = health.changed() => health.mark_changed(),
                Some(answered) = self.answering.join_next() => {
                    let (id, answer) = answered?;
                    self.outbox.add_answer(id, answer);
                }
                _ = heartbeats.tick() => urgent.push(self.heartbeat()?),
            }
            if health.has_changed()? {
                urgent.push(Up::Health(health.borrow_and_update().clone()));
            }
            timeout(self.agent_timeout / 2, self.speak(urgent))
                .await
                .map_err(|_| "the server does not read")??;
            while let Some((id, question)) = self.outbox.next_question(Instant::now()) {
                let answer = self.worker.answer(question);
                self.answering.spawn_blocking(move || (id, answer()));
            }
        }
    }

    fn hear(&mut self, message: Down) -> Result<(), Broken> {
        match message {
            Down::HeartbeatAnswer => self.unanswered_heartbeats = 0,
            Down::Renewal { sent } => {
                self.outbox.add_reports(self.worker.renew(sent.saturating_add(self.agent_timeout)));
            }
            Down::RenewalOf { sent, tasks } => {
                self.outbox
                    .add_reports(self.worker.renew_named(sent.saturating_add(self.agent_timeout), tasks));
            }
            Down::Input { id, input } => self.shelf.add(id, input)?,
            Down::Forget(ids) => self.shelf.forget(&ids),
            Down::Servers(addresses) => self.servers.learn(addresses),
            Down::Assignments(mut news) => {
                news.works.iter_mut().try_for_each(|work| self.shelf.supply(work))?;
                self.outbox.add_reports(self.worker.assign(news)?);
            }
            Down::Question { id, question } => self.outbox.add_question(id, question, Instant::now()),
            Down::Welcome { .. } | Down::Refused { .. } => return Err("the server spoke out of turn".into()),
        }
        Ok(())
    }

    fn heartbeat(&mut self) -> Result<Up, Broken> {
        // Giving up at half the timeout leaves time to connect again before anything is lost.
        if self.unanswered_heartbeats >= HEARTBEATS_PER_TIMEOUT / 2 {
            return Err("the server does not answer".into());
        }
        self.unanswered_heartbeats += 1;
        Ok(Up::Heartbeat { sent: clock::since_boot() })
    }

    async fn speak(&mut self, urgent: Vec<Up>) -> Result<(), Broken> {
        for message in urgent {
            self.wire.send(&message).await?;
        }
        self.wire.fill_lane(|| self.outbox.next_message()).await
    }
}
