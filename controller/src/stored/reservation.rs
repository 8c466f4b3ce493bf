//! Room that is kept for a waiting Job, so that other work does not take it as it comes free.

use std::{cmp::Reverse, collections::BTreeMap};

use crds::Time;
use serde::{Deserialize, Serialize};

use crate::amounts::Amounts;

/// A Job's right to room. Less goes first: by priority, and then by the older reservation. The order is strict,
/// so no two Jobs can wait for each other's room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: Reverse<i32>,
    reservation: u64,
}

impl Rank {
    pub fn new(priority: i32, reservation: Option<&Reservation>) -> Self {
        Self { priority: Reverse(priority), reservation: reservation.map_or(u64::MAX, |it| it.number) }
    }

    pub fn priority(self) -> i32 {
        self.priority.0
    }
}

/// Each visit to its Job works it out anew, so it cannot outlast the need for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    pub namespace: String,
    pub job: String,
    pub priority: i32,
    /// Counts up across the cluster, so that the older of two reservations is known.
    pub number: u64,
    /// What one instance needs.
    pub each: Amounts,
    pub ports: Vec<u16>,
    /// For how many instances on each agent.
    pub agents: BTreeMap<String, u32>,
    /// For a starved Job, when these agents were chosen. `None` after a preemption.
    pub chosen_at: Option<Time>,
}

impl Reservation {
    /// Enough for the largest gang, and small enough for one write.
    pub const MAX_AGENTS: usize = crds::MAX_GANG as usize;

    pub fn instances(&self) -> u32 {
        self.agents.values().sum()
    }

    /// Whether a Job of this rank has to leave the room alone.
    pub fn binds(&self, rank: Rank) -> bool {
        let is_own = self.number == rank.reservation;
        !is_own && Rank::new(self.priority, Some(self)) < rank
    }
}
