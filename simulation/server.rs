//! One server process. The election is reduced to its effect: now and then, another server thinks it leads.

use std::{mem, rc::Rc, sync::Arc, time::Duration};

use api::decisions::{Hub, Shared};
use bytes::Bytes;
use controller::Takeover;
use protocol::Presence;

use crate::{
    connection::Connection,
    leader::Leader,
    ledger::{Ticket, View},
    network::Link,
    world::{AGENT_TIMEOUT, World},
};

/// How long no leader has to reach the store before another server takes over.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(2);
/// How many times the controller may move in one step of time.
const MOVES: usize = 4;

enum Role {
    Following,
    TakingOver(Takeover, Ticket),
    Leading(Box<Leader>),
    /// It was started on an old copy of the store. It takes agents, and plans nothing.
    OnOldCopy,
}

/// What a server's connections share.
pub struct App {
    pub view: View,
    pub hub: Hub,
    pub presence: Arc<Presence>,
    pub term: u32,
    /// The identities of the controllers that it has started.
    pub controllers: Vec<Bytes>,
}

impl App {
    pub fn shared(&self) -> Shared<'_> {
        Shared { store: self.view.store(), hub: &self.hub, presence: &self.presence }
    }
}

pub struct Server {
    pub app: App,
    pub paused_until: Duration,
    role: Role,
    connections: Vec<Connection>,
}

impl Server {
    pub fn start(at: Duration, world: &World) -> Self {
        Self::new(View::current(world), Role::Following, at)
    }

    pub fn on_old_copy(world: &mut World) -> Self {
        Self::new(View::old_copy(world), Role::OnOldCopy, world.now)
    }

    fn new(view: View, role: Role, paused_until: Duration) -> Self {
        let hub = Hub::without_metrics(view.store().clone());
        let app = App { view, hub, presence: Arc::default(), term: 0, controllers: Vec::new() };
        Self { app, paused_until, role, connections: Vec::new() }
    }

    /// Its agents find out some time later.
    pub fn stop(&mut self, world: &mut World) {
        for connection in self.connections.drain(..) {
            connection.link.down.sever(world.within(AGENT_TIMEOUT));
        }
    }

    pub fn crash(&mut self, world: &mut World) {
        self.stop(world);
        if !matches!(self.role, Role::OnOldCopy) {
            *self = Self::start(world.within(AGENT_TIMEOUT), world);
        }
    }

    pub fn leads(&self) -> bool {
        !matches!(self.role, Role::Following)
    }

    pub fn accept(&mut self, link: Rc<Link>) {
        self.connections.push(Connection::new(link, self.app.term));
    }

    pub fn take_over(&mut self, world: &mut World) {
        let id = world.dice.uuid();
        let takeover = Takeover::new(id);
        let ticket = self.app.view.submit(takeover.txn(), world);
        self.role = Role::TakingOver(takeover, ticket);
        self.app.controllers.push(records::encode(&id));
        self.app.term += 1;
        world.led_at = world.now;
    }

    pub fn step(&mut self, world: &mut World) {
        if world.now < self.paused_until {
            return;
        }
        for _ in 0..MOVES {
            self.app.view.follow(world);
            self.control(world);
            if world.mishap(600) {
                world.note("a server crashes between two writes".into());
                return self.crash(world);
            }
            if !self.connections.is_empty() && world.dice.one_in(2) {
                if !world.mishap(4) {
                    self.app.hub.catch_up();
                }
                self.connections.retain_mut(|connection| connection.step(&mut self.app, world));
            }
        }
    }

    fn control(&mut self, world: &mut World) {
        let view = &mut self.app.view;
        let is_reachable = view.cut_off_until <= world.now;
        let goes_on = match &mut self.role {
            Role::Following if is_reachable && world.led_at + ELECTION_TIMEOUT <= world.now => {
                return self.take_over(world);
            }
            Role::Following | Role::OnOldCopy => return,
            Role::TakingOver(_, ticket) => match view.outcome(ticket, world) {
                Some(Ok(committed)) => {
                    if let Role::TakingOver(takeover, _) = mem::replace(&mut self.role, Role::Following) {
                        self.role = Role::Leading(Leader::new(takeover, committed, &self.app, world).into());
                    }
                    true
                }
                outcome => outcome.is_none(),
            },
            Role::Leading(leader) => leader.step(view, world).is_ok(),
        };
        if is_reachable {
            world.led_at = world.now;
        }
        if !goes_on || (!is_reachable && world.dice.one_in(200)) {
            self.role = Role::Following;
            self.app.term += 1;
        }
    }
}
