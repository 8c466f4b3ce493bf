//! What only one task on an agent can have at a time: its ports and its devices.

use std::collections::BTreeMap;

use crds::TaskSpec;

use crate::amounts::Amounts;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Port(u16),
    Device { resource: String, id: String },
}

impl Claim {
    pub fn all_of(spec: &TaskSpec) -> Box<[Self]> {
        let devices = spec.devices.iter().flat_map(|(resource, ids)| {
            ids.iter().map(|id| Self::Device { resource: resource.clone(), id: id.clone() })
        });
        spec.ports.values().map(|port| Self::Port(*port)).chain(devices).collect()
    }
}

/// What some tasks hold together on one agent.
#[derive(Clone, Default)]
pub struct Usage {
    pub amounts: Amounts,
    /// With how many hold each. That is more than one only in a sketch, or while a plan is being undone.
    pub claims: BTreeMap<Claim, u32>,
}

impl Usage {
    pub fn add<'a>(&mut self, amounts: &Amounts, claims: impl IntoIterator<Item = &'a Claim>) {
        self.amounts.add(amounts);
        claims.into_iter().for_each(|claim| *self.claims.entry(claim.clone()).or_default() += 1);
    }

    pub fn subtract<'a>(&mut self, amounts: &Amounts, claims: impl IntoIterator<Item = &'a Claim>) {
        self.amounts.subtract(amounts);
        claims.into_iter().for_each(|claim| decrement(&mut self.claims, claim));
    }
}

/// Takes one from a count, and drops the key at zero.
pub fn decrement<K: Ord>(counts: &mut BTreeMap<K, u32>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}
