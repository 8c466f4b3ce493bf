//! One machine: its clock, its disk and process table, and the real agent's decisions on a simulated link.

use std::{collections::BTreeMap, mem, rc::Rc, time::Duration};

use agent::decisions::{Conversation, Event, Handshake, Now, Reconciler};
use crds::{AgentFeature, CPU, Chain, MEMORY, Reason, Time};
use protocol::link::{Abilities, Cause, Down, Health, Hello};
use store::Version;
use uuid::Uuid;

use crate::{
    attempts::{Attempts, Host, Worker, end},
    network::{Closed, Link},
    server::Server,
    world::{AGENT_TIMEOUT, CPUS_PER_AGENT, World},
};

const HELLO_TIMEOUT: Duration = Duration::from_secs(AGENT_TIMEOUT.as_secs() / 2);

struct Connection {
    link: Rc<Link>,
    conversation: Option<Conversation>,
    /// When the next heartbeat is due, or before the conversation, when the answer to the hello is.
    timer: Duration,
}

/// What goes with the agent's process.
#[derive(Default)]
struct Agent {
    reconciler: Reconciler,
    handshake: Handshake,
    attempts: Attempts,
    connection: Option<Connection>,
    is_stuck: bool,
    /// The highest version of the assignments that have reached it.
    newest_version: Version,
}

pub struct Machine {
    pub name: String,
    pub frozen_until: Duration,
    pub stuck_until: Duration,
    pub host: Host,
    cut_off_until: Duration,
    secret: Uuid,
    boot_id: Uuid,
    booted_at: Duration,
    /// How fast its clock runs, in hundredths.
    pace: u32,
    agent: Agent,
}

impl Machine {
    pub fn new(name: String, world: &mut World) -> Self {
        Self {
            name,
            frozen_until: Duration::ZERO,
            stuck_until: Duration::ZERO,
            host: Host::default(),
            cut_off_until: Duration::ZERO,
            secret: world.dice.uuid(),
            boot_id: world.dice.uuid(),
            booted_at: Duration::ZERO,
            pace: 98 + world.dice.below(5) as u32,
            agent: Agent::default(),
        }
    }

    pub fn directories(&self) -> impl Iterator<Item = Uuid> {
        self.host.journals.keys().copied()
    }

    pub fn link(&self) -> Option<&Link> {
        self.agent.connection.as_ref().map(|connection| &*connection.link)
    }

    fn uptime(&self, world: &World) -> Duration {
        (world.now - self.booted_at) * self.pace / 100
    }

    pub fn cut_off(&mut self, until: Duration) {
        self.cut_off_until = self.cut_off_until.max(until);
        if let Some(link) = self.link() {
            link.up.stall(until);
            link.down.stall(until);
        }
    }

    /// The agent notices soon, and the server at this time.
    pub fn break_connection(&self, noticed_at: Duration, world: &mut World) {
        if let Some(link) = self.link() {
            link.up.sever(noticed_at);
            link.down.sever(world.soon());
        }
    }

    /// The new process starts at this time, and adopts what has a directory.
    pub fn restart_agent(&mut self, at: Duration, world: &mut World) {
        self.link().into_iter().for_each(|link| link.up.close(world.soon()));
        self.agent = Agent::default();
        self.frozen_until = at;
        for &uid in self.host.journals.keys() {
            self.agent.reconciler.adopt(uid);
            self.agent.attempts.adopt(uid);
        }
    }

    pub fn reboot(&mut self, up_at: Duration, world: &mut World) {
        for uid in mem::take(&mut self.host.executors).into_keys() {
            world.history.exited(world.now, uid, None);
        }
        // Nothing in a task's directory is synced.
        self.host.journals.retain(|_, _| world.dice.one_in(2));
        self.boot_id = world.dice.uuid();
        self.booted_at = world.now;
        self.restart_agent(up_at, world);
    }

    pub fn wipe(&mut self, world: &mut World) {
        for (uid, executor) in &mut self.host.executors {
            executor.stop(Cause::Stopped, Duration::from_secs(1), world);
            world.history.orphaned(*uid);
        }
        self.host.journals.clear();
        self.secret = world.dice.uuid();
        self.restart_agent(world.now, world);
    }

    /// Its task goes with it.
    pub fn kill_an_executor(&mut self, world: &mut World) {
        if let Some((uid, _)) = self.host.executors.pop_first() {
            world.history.exited(world.now, uid, None);
        }
    }

    /// `stale_server` is a server on an old copy of the store.
    pub fn step(&mut self, servers: &mut [Server], stale_server: Option<&mut Server>, world: &mut World) {
        let uptime = self.uptime(world);
        self.host.executors.retain(|uid, executor| {
            let Some(cause) = executor.step(uptime, world) else { return true };
            world.history.exited(world.now, *uid, Some(&cause));
            if let Some(journal) = self.host.journals.get_mut(uid) {
                journal.end = Some(end(cause, world));
            }
            false
        });
        if world.now < self.frozen_until {
            return;
        }
        self.agent.attempts.step(&mut self.host, uptime, world);
        match self.agent.connection.take() {
            Some(mut connection) => match self.converse(&mut connection, world) {
                Ok(()) => self.agent.connection = Some(connection),
                Err(Closed) => connection.link.up.close(world.now),
            },
            None => {
                // An agent that has seen nothing newer cannot tell an old copy, so no guarantee would hold for it.
                let can_tell =
                    |server: &Server| server.app.view.store().version() < self.agent.newest_version;
                let stale_server = stale_server.filter(|server| can_tell(server) && world.dice.one_in(2));
                let number = world.dice.below(servers.len());
                self.dial(stale_server.unwrap_or(&mut servers[number]), world);
            }
        }
    }

    fn health(&self) -> Health {
        let reasons = self.agent.is_stuck.then(|| crds::Link::new(Reason::Stuck, "as simulated"));
        Health { reasons: Chain(reasons.into_iter().collect()), container_problem: None }
    }

    fn dial(&mut self, server: &mut Server, world: &mut World) {
        if world.now < self.cut_off_until || !server.leads() {
            return;
        }
        // Agents of the first release are told of their Tasks in other ways.
        let mut abilities = Abilities::current();
        if world.dice.one_in(3) {
            abilities.features.retain(|name| *name != AgentFeature::PacedLink.to_string());
        }
        let introduction = Hello {
            name: self.name.clone(),
            secret: self.secret.to_string().as_str().into(),
            boot_id: self.boot_id,
            labels: BTreeMap::new(),
            offer: [(CPU, CPUS_PER_AGENT * 1000), (MEMORY, 1 << 40)].into_iter().collect(),
            address: self.name.clone(),
            devices: BTreeMap::new(),
            unenforced_limits: Vec::new(),
            health: self.health(),
            abilities,
            seen_version: 0,
        };
        let link = Link::new();
        link.up.send(self.agent.handshake.hello(introduction, &self.agent.reconciler), world);
        server.accept(link.clone());
        self.agent.connection =
            Some(Connection { link, conversation: None, timer: world.now + HELLO_TIMEOUT });
    }

    fn converse(&mut self, connection: &mut Connection, world: &mut World) -> Result<(), Closed> {
        let Connection { link, conversation, timer } = connection;
        if conversation.is_none()
            && let Some(answer) = link.down.receive(world)?
        {
            let uptime = self.uptime(world);
            *conversation = Some(self.agent.handshake.hear(answer, uptime).or(Err(Closed))?);
            *timer = world.now;
        }
        let Some(conversation) = conversation else {
            return if world.now < *timer { Ok(()) } else { Err(Closed) };
        };
        let is_stuck = world.now < self.stuck_until;
        if mem::replace(&mut self.agent.is_stuck, is_stuck) != is_stuck {
            self.handle(Event::HealthChanged(self.health()), conversation, world)?;
        }
        while let Some(message) = link.down.receive(world)? {
            if let Down::Assignments(news) = &message {
                self.agent.newest_version = self.agent.newest_version.max(news.version);
            }
            self.handle(Event::Received(message), conversation, world)?;
        }
        if *timer <= world.now {
            *timer = world.now + conversation.heartbeat_interval();
            self.handle(Event::HeartbeatDue, conversation, world)?;
        }
        if !self.agent.attempts.progress.is_empty() {
            let reports = mem::take(&mut self.agent.attempts.progress);
            self.handle(Event::Progress(reports), conversation, world)?;
        }
        while let Some(message) = conversation.next_urgent() {
            link.up.send(message, world);
        }
        // A mishap stands for a lane that is full.
        while !world.mishap(4)
            && let Some(message) = conversation.next_for_lane()
        {
            link.up.send(message, world);
        }
        Ok(())
    }

    fn handle(
        &mut self,
        event: Event,
        conversation: &mut Conversation,
        world: &mut World,
    ) -> Result<(), Closed> {
        let now = Now { wall: Time(world.wall()), since_boot: self.uptime(world) };
        let worker = &mut Worker { attempts: &mut self.agent.attempts, host: &mut self.host, world };
        conversation.handle(event, now, &mut self.agent.reconciler, worker).or(Err(Closed))
    }
}
