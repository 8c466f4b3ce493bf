//! Whether a heartbeat counts, and whether it may renew leases.

use protocol::Presence;
use records::keys::SEQUENCE;
use store::{Entry, Store};

use crate::kinds::{AGENT, InStore};

/// Whether the stored Agent is of this incarnation. If not, the agent has to say hello again: its Agent was deleted,
/// or an earlier hello was stored late. An Agent that has become unreadable is still the one that said hello.
pub fn is_registered(store: &Store, name: &str, incarnation: &str) -> bool {
    let entry = store.get(&AGENT.key(None, name));
    entry.is_some_and(|entry| incarnation_in(&entry).is_none_or(|stored| stored == incarnation))
}

/// An Agent's incarnation, if that much of it can be read.
pub fn incarnation_in(entry: &Entry) -> Option<&str> {
    records::partial::agent_incarnation(&entry.key, &entry.value)
}

/// Whether the controller that hears this server's heartbeats is the one whose plans can land. The store
/// must have caught up since the heartbeat was noted: then any later controller started after it was sent.
pub fn may_renew(store: &Store, presence: &Presence) -> bool {
    store.get(SEQUENCE).is_some_and(|entry| presence.is_listener(&entry.value))
}
