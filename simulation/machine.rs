//! One machine: its disk, its process table, and an agent around the real reconciler.

use std::{collections::BTreeMap, mem, rc::Rc, time::Duration};

use agent::{
    Order,
    reconcile::{Effect, Reconciler},
};
use crds::{AgentFeature, CPU, Ending, MEMORY, Time};
use protocol::link::{Abilities, Cause, Down, End, Health, Hello, Report, Up};
use uuid::Uuid;

use crate::{
    executor::{Executor, observed},
    network::{Closed, Link},
    server::Server,
    users,
    world::{AGENT_TIMEOUT, CPUS_PER_AGENT, World},
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(AGENT_TIMEOUT.as_secs() / 6);
const UNANSWERED_HEARTBEATS: u32 = 3;

/// What a task's directory says.
#[derive(Default)]
struct Journal {
    started_at: Option<Time>,
    end: Option<End>,
}

struct Preparation {
    done_at: Duration,
    is_service: bool,
    is_exclusive: bool,
}

#[derive(Default)]
struct Attempt {
    preparation: Option<Preparation>,
    order: Option<Order>,
    fence_at: Option<Duration>,
    has_told_start: bool,
}

struct Connection {
    link: Rc<Link>,
    is_welcome: bool,
    next_heartbeat: Duration,
    unanswered: u32,
}

/// What goes with the agent's process.
#[derive(Default)]
struct Agent {
    reconciler: Reconciler,
    attempts: BTreeMap<Uuid, Attempt>,
    progress: Vec<Report>,
    connection: Option<Connection>,
}

pub struct Machine {
    pub name: String,
    pub frozen_until: Duration,
    /// Whether it cannot find any command.
    pub is_misconfigured: bool,
    cut_off_until: Duration,
    secret: Uuid,
    boot_id: Uuid,
    booted_at: Duration,
    /// How fast its clock runs, in hundredths.
    pace: u32,
    journals: BTreeMap<Uuid, Journal>,
    executors: BTreeMap<Uuid, Executor>,
    agent: Agent,
}

fn end(cause: Cause, world: &World) -> End {
    End { at: Time::whole_milliseconds(world.wall()), exit_code: None, cause }
}

impl Machine {
    pub fn new(name: String, world: &mut World) -> Self {
        let (secret, boot_id, pace) = (world.dice.uuid(), world.dice.uuid(), 98 + world.dice.below(5) as u32);
        let (frozen_until, cut_off_until, booted_at, journals, executors, agent) = Default::default();
        Self {
            name,
            frozen_until,
            is_misconfigured: false,
            cut_off_until,
            secret,
            boot_id,
            booted_at,
            pace,
            journals,
            executors,
            agent,
        }
    }

    pub fn directories(&self) -> impl Iterator<Item = Uuid> {
        self.journals.keys().copied()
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

    /// The new process starts at this time, and adopts what has a directory.
    pub fn restart_agent(&mut self, at: Duration, world: &mut World) {
        self.link().into_iter().for_each(|link| link.up.close(world.soon()));
        (self.agent, self.frozen_until) = (Agent::default(), at);
        for &uid in self.journals.keys() {
            self.agent.reconciler.adopt(uid);
            self.agent.attempts.insert(uid, Attempt::default());
        }
    }

    pub fn reboot(&mut self, up_at: Duration, world: &mut World) {
        mem::take(&mut self.executors).into_keys().for_each(|uid| world.history.exited(world.now, uid, None));
        // Nothing in a task's directory is synced.
        self.journals.retain(|_, _| world.dice.one_in(2));
        (self.boot_id, self.booted_at) = (world.dice.uuid(), world.now);
        self.restart_agent(up_at, world);
    }

    pub fn wipe(&mut self, world: &mut World) {
        for (uid, executor) in &mut self.executors {
            executor.stop(Cause::Stopped, Duration::from_secs(1), world);
            world.history.orphaned(*uid);
        }
        self.journals.clear();
        self.secret = world.dice.uuid();
        self.restart_agent(world.now, world);
    }

    /// Its task goes with it.
    pub fn kill_an_executor(&mut self, world: &mut World) {
        if let Some((uid, _)) = self.executors.pop_first() {
            world.history.exited(world.now, uid, None);
        }
    }

    pub fn step(&mut self, servers: &mut [Server], world: &mut World) {
        let uptime = self.uptime(world);
        self.executors.retain(|uid, executor| {
            let Some(cause) = executor.step(uptime, world) else { return true };
            world.history.exited(world.now, *uid, Some(&cause));
            self.journals.get_mut(uid).into_iter().for_each(|it| it.end = Some(end(cause.clone(), world)));
            false
        });
        if world.now < self.frozen_until {
            return;
        }
        for (uid, mut attempt) in mem::take(&mut self.agent.attempts) {
            match self.advance(uid, &mut attempt, world) {
                Some(end) => self.report(uid, Some(end)),
                None => drop(self.agent.attempts.insert(uid, attempt)),
            }
        }
        match self.agent.connection.take() {
            Some(mut connection) => match self.converse(&mut connection, world) {
                Ok(()) => self.agent.connection = Some(connection),
                Err(Closed) => connection.link.up.close(world.now),
            },
            None => self.dial(&mut servers[world.dice.below(servers.len())], world),
        }
    }

    fn report(&mut self, task: Uuid, end: Option<End>) {
        let started_at = self.journals.get(&task).and_then(|journal| journal.started_at);
        self.agent.progress.push(Report { task, started_at, ready: end.is_none(), end, ..Report::default() });
    }

    /// Returns the ending, once there is one.
    fn advance(&mut self, uid: Uuid, attempt: &mut Attempt, world: &mut World) -> Option<End> {
        if attempt.preparation.is_some() && attempt.order.is_some() {
            return Some(end(Cause::Stopped, world));
        }
        if let Some(prepared) = attempt.preparation.take_if(|it| it.done_at <= world.now) {
            let fence_at = prepared.is_exclusive.then(|| attempt.fence_at.unwrap_or_default());
            let mut journal = Journal::default();
            if fence_at.is_some_and(|at| at <= self.uptime(world)) {
                journal.end = Some(end(observed(Ending::Fenced), world));
            } else if self.is_misconfigured {
                let cause = observed(Ending::CommandNotFound);
                world.history.exited(world.now, uid, Some(&cause));
                journal.end = Some(end(cause, world));
            } else {
                world.history.started(world.now, uid);
                self.executors.insert(uid, Executor::start(prepared.is_service, fence_at, world));
                journal.started_at = Some(Time::whole_milliseconds(world.wall()));
            }
            self.journals.insert(uid, journal);
            return None;
        }
        if attempt.preparation.is_some() {
            return None;
        }
        let Some(executor) = self.executors.get_mut(&uid) else {
            let written = self.journals.get(&uid).and_then(|journal| journal.end.clone());
            return written.or_else(|| Some(end(observed(Ending::ExecutorCrashed), world)));
        };
        attempt.fence_at.into_iter().for_each(|until| executor.renew(until));
        attempt.order.take().into_iter().for_each(|order| executor.obey(order, world));
        if !mem::replace(&mut attempt.has_told_start, true) {
            self.report(uid, None);
        }
        None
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
        let hello = Hello {
            name: self.name.clone(),
            secret: self.secret.to_string().as_str().into(),
            boot_id: self.boot_id,
            labels: BTreeMap::new(),
            offer: [(CPU, CPUS_PER_AGENT * 1000), (MEMORY, 1 << 40)].into_iter().collect(),
            address: self.name.clone(),
            devices: BTreeMap::new(),
            unenforced_limits: Vec::new(),
            health: Health::default(),
            abilities,
            seen_version: self.agent.reconciler.seen_version(),
        };
        let link = Link::new();
        link.up.send(Up::Hello(hello.into()), world);
        server.accept(link.clone());
        self.agent.connection =
            Some(Connection { link, is_welcome: false, next_heartbeat: world.now, unanswered: 0 });
    }

    fn converse(&mut self, connection: &mut Connection, world: &mut World) -> Result<(), Closed> {
        while let Some(message) = connection.link.down.receive(world)? {
            let (reconciler, mut effects) = (&mut self.agent.reconciler, Vec::new());
            match message {
                Down::Welcome { .. } => {
                    (connection.is_welcome, connection.unanswered, connection.next_heartbeat) =
                        (true, 0, world.now);
                }
                Down::HeartbeatAnswer => connection.unanswered = 0,
                Down::Renewal { sent } => effects = reconciler.renew(sent + AGENT_TIMEOUT),
                Down::RenewalOf { sent, tasks } => {
                    effects = reconciler.renew_named(sent + AGENT_TIMEOUT, tasks)
                }
                Down::Assignments(news) => {
                    effects = reconciler.assign(news, Time(world.wall())).or(Err(Closed))?
                }
                other => unreachable!("{other:?}"),
            }
            self.perform(effects, &connection.link, world);
        }
        if connection.next_heartbeat <= world.now {
            if connection.unanswered >= UNANSWERED_HEARTBEATS {
                return Err(Closed);
            }
            connection.unanswered += 1;
            connection.next_heartbeat = world.now + HEARTBEAT_INTERVAL;
            if connection.is_welcome {
                connection.link.up.send(Up::Heartbeat { sent: self.uptime(world) }, world);
            }
        }
        if connection.is_welcome {
            for report in mem::take(&mut self.agent.progress) {
                let effects = self.agent.reconciler.progressed(report);
                self.perform(effects, &connection.link, world);
            }
        }
        Ok(())
    }

    fn perform(&mut self, effects: Vec<Effect>, link: &Link, world: &mut World) {
        let attempts = &mut self.agent.attempts;
        let mut first_lease = None;
        for effect in effects {
            match effect {
                Effect::Launch(task, _) => {
                    let is_service = task.job == users::SERVICE;
                    let preparation =
                        Some(Preparation { done_at: world.soon(), is_service, is_exclusive: task.exclusive });
                    let fence_at =
                        first_lease.take().filter(|(uid, _)| *uid == task.uid).map(|(_, until)| until);
                    attempts.insert(task.uid, Attempt { preparation, fence_at, ..Attempt::default() });
                }
                Effect::Renew(uid, until) => match attempts.get_mut(&uid) {
                    Some(attempt) => attempt.fence_at = Some(until),
                    None => first_lease = Some((uid, until)),
                },
                Effect::Order(uid, order) => {
                    attempts.get_mut(&uid).into_iter().for_each(|it| it.order = it.order.max(Some(order)));
                }
                Effect::Report(report) => link.up.send(Up::Reports(vec![report]), world),
                Effect::Remove(uid) => drop(self.journals.remove(&uid)),
                Effect::Pin(..) => {}
            }
        }
    }
}
