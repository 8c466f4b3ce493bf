//! The record that releases a gang.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Twice what Linux allows in one variable, so a list that is cut short never reaches a task.
const MAX_ADDRESS_BYTES: usize = 256 * 1024;

/// Written with the last Task of a gang's attempt. Until then no agent is told of any of its Tasks.
#[derive(Serialize, Deserialize)]
pub struct Peers {
    pub run: u32,
    pub attempt: u32,
    /// What each member gets in its environment.
    pub variables: BTreeMap<String, String>,
}

impl Peers {
    /// From each member's address and first port, in order of instance.
    pub fn new<'a>(run: u32, attempt: u32, members: impl Iterator<Item = (&'a str, Option<u16>)>) -> Self {
        let (addresses, ports): (Vec<_>, Vec<_>) = members.unzip();
        let mut addresses = addresses.join(",");
        addresses.retain(|c| c.is_ascii_graphic() && !matches!(c, '"' | '\\'));
        addresses.truncate(Self::address_bytes(ports.len()));
        let ports: Vec<_> = ports.iter().flatten().map(u16::to_string).collect();
        let mut variables = BTreeMap::from([("MUSTER_PEERS".into(), addresses)]);
        variables.extend((!ports.is_empty()).then(|| ("MUSTER_PEER_PORTS".into(), ports.join(","))));
        Self { run, attempt, variables }
    }

    fn address_bytes(members: usize) -> usize {
        (members * 254).min(MAX_ADDRESS_BYTES)
    }

    /// A bound on the size of `variables`, for a gang of this size.
    pub fn bytes_for(members: u32) -> usize {
        Self::address_bytes(members as usize) + 6 * members as usize
    }
}
