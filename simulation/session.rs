//! The server's end of a connection, in the order of `api/src/agents/session.rs`. Its parts run
//! concurrently there, so here each can be held up while the others go on.

use std::{collections::BTreeMap, mem, rc::Rc, sync::Arc, time::Duration};

use api::decisions::{self, Attachment, Outgoing, Reporter};
use crds::{Agent, Resource};
use protocol::{
    Sighting,
    link::{Down, Hello, Report, Up},
};
use records::keys;
use store::{CommitError, Key};
use uuid::Uuid;

use crate::{
    ledger::Ticket,
    network::{Closed, Link},
    server::App,
    world::{AGENT_TIMEOUT, World},
};

pub struct Session {
    pub link: Rc<Link>,
    term: u32,
    heard_at: Option<Duration>,
    hello: Option<Box<Hello>>,
    writing: Option<Ticket>,
    joined: Option<Joined>,
}

struct Joined {
    name: Arc<str>,
    agent: Reporter,
    attachment: Attachment,
    heard: Option<Duration>,
    confirmed: Option<Duration>,
    is_paced: bool,
    unrecorded: BTreeMap<Uuid, (Key, Report)>,
    batch: Vec<(Key, Report)>,
}

impl Session {
    pub fn new(link: Rc<Link>, term: u32) -> Self {
        Self { link, term, heard_at: None, hello: None, writing: None, joined: None }
    }

    /// Returns whether it goes on.
    pub fn step(&mut self, app: &mut App, world: &mut World) -> bool {
        let is_silent = *self.heard_at.get_or_insert(world.now) + 2 * AGENT_TIMEOUT <= world.now;
        let outcome = match self.joined.take() {
            None if is_silent => Err(Closed),
            None => self.greet(app, world),
            Some(mut joined) => {
                let is_over = is_silent || self.term != app.term;
                let outcome = if is_over { Err(Closed) } else { self.converse(&mut joined, app, world) };
                if outcome.is_err() {
                    let announce = || app.presence.announce(&joined.name, Sighting::Disconnected);
                    app.hub.detach(&joined.name, &joined.attachment.news, announce);
                }
                self.joined = Some(joined);
                outcome
            }
        };
        outcome.inspect_err(|_| self.link.down.close(world.now)).is_ok()
    }

    fn greet(&mut self, app: &mut App, world: &mut World) -> Result<(), Closed> {
        if self.hello.is_none()
            && let Some(Up::Hello(hello)) = self.link.up.receive(world)?
        {
            if !app.view.catch_up(world) || app.view.store().version() < hello.seen_version {
                return Err(Closed);
            }
            self.hello = Some(hello);
        }
        let Some(hello) = &self.hello else { return Ok(()) };
        if let Some(ticket) = &self.writing {
            let Some(outcome) = app.view.outcome(ticket, world) else { return Ok(()) };
            self.writing = None;
            match outcome {
                Ok(_) => {}
                Err(CommitError::Conflict) => return Ok(()),
                Err(_) => return Err(Closed),
            }
        } else {
            let entry = app.view.store().get(&keys::object(Agent::PLURAL, None, &hello.name));
            let is_connected = app.hub.is_connected(&hello.name);
            let txn = decisions::registration(entry, hello, is_connected, world.dice.uuid(), world.wall());
            let txn = txn.or(Err(Closed))?;
            if !txn.writes().is_empty() {
                self.writing = Some(app.view.submit(txn, world));
                return Ok(());
            }
        }
        let is_paced = hello.is_paced();
        self.link.down.send(Down::Welcome { agent_timeout: AGENT_TIMEOUT, paced: is_paced }, world);
        let name: Arc<str> = hello.name.as_str().into();
        let attachment = app.hub.attach(hello, || app.presence.announce(&name, Sighting::Heard));
        let agent = Reporter { incarnation: hello.incarnation(), address: hello.address.clone() };
        let (heard, confirmed, unrecorded, batch) = Default::default();
        self.joined = Some(Joined { name, agent, attachment, heard, confirmed, is_paced, unrecorded, batch });
        Ok(())
    }

    /// A mishap stands for a lane that is full, which can hold a round up between any two of its messages.
    fn brief(&self, joined: &mut Joined, app: &App, world: &mut World) -> Result<(), Closed> {
        let Attachment { news, briefing, .. } = &mut joined.attachment;
        let mut is_current = false;
        while !world.mishap(4) {
            match briefing.pop() {
                Some(Outgoing::Message(message)) => self.link.down.send(message, world),
                Some(Outgoing::Input(_)) => unreachable!("no Job has inputs"),
                None if !mem::replace(&mut is_current, true) || briefing.is_behind() => {
                    let changed = app.hub.take_changed(&joined.name, news).ok_or(Closed)?;
                    briefing.begin_round(app.view.store(), changed);
                }
                None => break,
            }
        }
        Ok(())
    }

    fn converse(&mut self, joined: &mut Joined, app: &mut App, world: &mut World) -> Result<(), Closed> {
        self.listen(joined, app, world)?;
        if !world.mishap(4)
            && let Some(sent) = joined.heard.take()
            && app.view.catch_up(world)
            && decisions::may_renew(app.view.store(), &app.presence)
        {
            joined.confirmed = Some(sent);
        }
        if !world.mishap(4)
            && let Some(sent) = joined.confirmed.take()
        {
            joined.attachment.briefing.owe_renewal(sent);
            let tasks = app.hub.leased(&joined.name, &joined.attachment.news).ok_or(Closed)?;
            if joined.is_paced && !tasks.is_empty() {
                self.link.down.send(Down::RenewalOf { sent, tasks }, world);
            }
        }
        self.brief(joined, app, world)?;
        self.record(joined, app, world);
        Ok(())
    }

    fn listen(&mut self, joined: &mut Joined, app: &App, world: &mut World) -> Result<(), Closed> {
        while let Some(message) = self.link.up.receive(world)? {
            self.heard_at = Some(world.now);
            match message {
                Up::Heartbeat { sent } => {
                    if !decisions::is_registered(app.view.store(), &joined.name, &joined.agent.incarnation) {
                        return Err(Closed);
                    }
                    app.presence.note(&joined.name, Sighting::Heard);
                    joined.heard = Some(sent);
                    self.link.down.send(Down::HeartbeatAnswer, world);
                }
                Up::Reports(reports) => joined.unrecorded.extend(reports.into_iter().filter_map(|report| {
                    Some((report.task, (app.hub.live_key(&joined.name, report.task)?, report)))
                })),
                other => unreachable!("{other:?}"),
            }
        }
        Ok(())
    }

    fn record(&mut self, joined: &mut Joined, app: &mut App, world: &mut World) {
        if let Some(ticket) = &self.writing {
            let Some(outcome) = app.view.outcome(ticket, world) else { return };
            self.writing = None;
            if outcome.is_ok() {
                joined.batch.clear();
            }
        }
        if joined.batch.is_empty() {
            joined.batch = mem::take(&mut joined.unrecorded).into_values().collect();
        }
        let txn = decisions::recording(app.view.store(), &joined.agent, &joined.batch);
        if txn.writes().is_empty() {
            joined.batch.clear();
        } else {
            self.writing = Some(app.view.submit(txn, world));
        }
    }
}
