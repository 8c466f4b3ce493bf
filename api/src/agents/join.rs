//! Registers an agent that has said hello, unless its name belongs to another, and records its health.

use crds::{Agent, AgentStatus, Chain, Link, ObjectMeta, Reason, Runtime, Time, UnknownFields};
use jiff::Timestamp;
use protocol::link::{self, Abilities, Health, Hello};
use records::Unreadable;
use serde_json::json;
use store::{Entry, Store, Txn};
use uuid::Uuid;

use super::{context::Context, heartbeats, hub::Hub};
use crate::{
    access::Identity,
    error::{ApiError, Result},
    kinds::{AGENT, InStore},
    transact::{Decision, transact},
};

/// Lists the labels that the agent set itself, so that it can drop one without touching an operator's.
const OWN_LABELS: &str = "muster.dev/agent-labels";

#[derive(Debug)]
pub enum Refusal {
    StoreIsBehind,
    NotItself,
    NameTaken,
    Unreadable(Unreadable),
}

pub async fn register(context: &Context, identity: &Identity, hello: &Hello) -> Result<()> {
    let manifest = json!({
        "apiVersion": AGENT.api_version,
        "kind": AGENT.name,
        "metadata": {"name": hello.name, "labels": hello.labels},
        "status": {"offer": hello.offer, "unenforcedLimits": hello.unenforced_limits, "address": hello.address, "devices": hello.devices},
    });
    let invalid = |errors| ApiError::Invalid(&AGENT, hello.name.clone(), errors);
    crds::check::<Agent>(manifest, UnknownFields::Refuse).map_err(invalid)?;

    context.store.catch_up().await?;
    let token_of = if let Identity::Agent(name) = identity { Some(&**name) } else { None };
    let refused = |refusal| match refusal {
        Refusal::StoreIsBehind => ApiError::Unavailable(link::STORE_IS_BEHIND.into()),
        Refusal::NotItself => ApiError::Forbidden(format!("{identity} may connect only as itself")),
        Refusal::NameTaken => ApiError::AlreadyExists(&AGENT, hello.name.clone()),
        Refusal::Unreadable(error) => {
            ApiError::Unavailable(format!("{error}; delete agent/{} to let it join anew", hello.name))
        }
    };
    let decide = || {
        let txn = admit(&context.store, &context.hub, hello, token_of, Uuid::new_v4(), Timestamp::now());
        Ok(Decision { txn: txn.map_err(refused)?, outcome: () })
    };
    if transact(&context.store, decide).await?.1.is_some() {
        tracing::info!(target: "muster_audit", user = %identity, name = hello.name, "registered an agent");
    }
    Ok(())
}

/// Decides on a hello, once the store has caught up, and returns the write that it calls for. `token_of` is the
/// agent whose own token the connection has, if any. `uid` and `now` are for a new Agent.
pub fn admit(
    store: &Store,
    hub: &Hub,
    hello: &Hello,
    token_of: Option<&str>,
    uid: Uuid,
    now: Timestamp,
) -> Result<Txn, Refusal> {
    // The agent would refuse this store's assignments, which could make it run a removed Task again.
    if store.version() < hello.seen_version {
        return Err(Refusal::StoreIsBehind);
    }
    let entry = store.get(&AGENT.key(None, &hello.name));
    let known = entry.as_ref().and_then(|entry| records::decode::<Agent>(&entry.key, &entry.value));
    let is_same = known.is_some_and(|known| known.status.fingerprint == hello.secret.fingerprint());
    if token_of.is_some_and(|name| name != hello.name || !is_same) {
        return Err(Refusal::NotItself);
    }
    registration(entry, hello, hub.is_connected(&hello.name), uid, now)
}

/// The write that creates or updates the Agent, unless its name is taken.
pub fn registration(
    entry: Option<Entry>,
    hello: &Hello,
    is_connected: bool,
    uid: Uuid,
    now: Timestamp,
) -> Result<Txn, Refusal> {
    let key = AGENT.key(None, &hello.name);
    let stored = match &entry {
        None => {
            let mut agent = new_agent(&hello.name, uid, now);
            update(&mut agent, hello);
            records::encode(&agent)
        }
        Some(entry) => {
            let mut is_refused = false;
            let edited = records::edit(&key, &entry.value, |agent| {
                is_refused = is_taken(agent, hello, is_connected);
                update(agent, hello);
            });
            match edited {
                Ok(_) if is_refused => return Err(Refusal::NameTaken),
                Ok(stored) => stored,
                // The agent that the record is about keeps its tasks, and the record stays as it is.
                Err(_) if heartbeats::incarnation_in(entry) == Some(&hello.incarnation()) => {
                    entry.value.clone()
                }
                Err(error) => return Err(Refusal::Unreadable(error)),
            }
        }
    };
    let mut txn = Txn::default();
    if entry.as_ref().is_none_or(|entry| entry.value != stored) {
        txn.check(key.clone(), entry.map(|entry| entry.version)).put(key, stored);
    }
    Ok(txn)
}

/// Whether another agent under this name is still being heard.
fn is_taken(known: &Agent, hello: &Hello, is_connected: bool) -> bool {
    let theirs = &known.status.incarnation;
    let ours = hello.incarnation();
    let is_heard = known.status.ready_condition().is_none_or(|ready| ready.holds());
    // The same data directory after a reboot need not wait, but a copy of it on another machine must.
    let is_another = if known.status.fingerprint == hello.secret.fingerprint() {
        *theirs != ours && is_connected
    } else {
        !theirs.is_empty()
    };
    is_heard && is_another
}

fn new_agent(name: &str, uid: Uuid, now: Timestamp) -> Agent {
    let mut metadata = ObjectMeta::named(name);
    metadata.uid = uid.to_string();
    metadata.generation = Some(1);
    metadata.creation_timestamp = Some(Time::whole_seconds(now));
    Agent::new(metadata, Default::default())
}

fn update(agent: &mut Agent, hello: &Hello) {
    let own: Vec<_> = hello.labels.keys().map(String::as_str).collect();
    let owned_before = agent.metadata.annotations.insert(OWN_LABELS.into(), own.join(","));
    for key in owned_before.iter().flat_map(|keys| keys.split(',')) {
        agent.metadata.labels.remove(key);
    }
    agent.metadata.labels.extend(hello.labels.clone());
    agent.metadata.labels.insert("hostname".into(), hello.name.clone());
    agent.status.offer.clone_from(&hello.offer);
    agent.status.devices.clone_from(&hello.devices);
    agent.status.fingerprint = hello.secret.fingerprint();
    agent.status.address.clone_from(&hello.address);
    show_abilities(&mut agent.status, &hello.abilities);
    show_health(&mut agent.status, &hello.health, &hello.abilities.withheld_runtimes);
    agent.status.unenforced_limits.clone_from(&hello.unenforced_limits);
    agent.status.incarnation = hello.incarnation();
}

/// An agent of the first release says none of this, and so clears what a later one left.
fn show_abilities(status: &mut AgentStatus, abilities: &Abilities) {
    const MAX_FEATURES: usize = 256;
    // `Link::new` bounds and escapes what the agent wrote.
    let printable = |text: &str| Link::new(Reason::Unsupported, text).message;
    status.features = abilities.features.iter().take(MAX_FEATURES).map(|it| printable(it)).collect();
    status.version = printable(&abilities.version);
    status.allowed.clone_from(&abilities.allowed);
}

/// The links of the reason chain are made anew, which bounds and escapes what the agent wrote.
fn show_health(status: &mut AgentStatus, health: &Health, withheld: &[Runtime]) {
    const MAX_LINKS: usize = 4;
    let links = health.reasons.iter().take(MAX_LINKS).map(|link| Link::new(link.reason, &link.message));
    status.reasons = Chain(links.collect());
    let problem = if withheld.contains(&Runtime::Container) {
        Some("its --runtimes leaves out container".into())
    } else {
        health.container_problem.as_ref().map(|text| Link::new(Reason::RuntimeMissing, text).message)
    };
    let working = [Runtime::Process].into_iter().chain(problem.is_none().then_some(Runtime::Container));
    status.runtimes = working.filter(|runtime| !withheld.contains(runtime)).collect();
    status.container_problem = problem.unwrap_or_default();
}

/// The write that shows this health, if the Agent is still of this incarnation.
pub fn health_update(
    store: &Store,
    name: &str,
    incarnation: &str,
    health: &Health,
    withheld: &[Runtime],
) -> Txn {
    let show = |agent: &mut Agent| show_health(&mut agent.status, health, withheld);
    let mut txn = Txn::default();
    if let Some(entry) = store.get(&AGENT.key(None, name))
        && heartbeats::incarnation_in(&entry) == Some(incarnation)
        && let Ok(stored) = records::edit(&entry.key, &entry.value, show)
    {
        txn.check(entry.key.clone(), Some(entry.version)).put(entry.key, stored);
    }
    txn
}
