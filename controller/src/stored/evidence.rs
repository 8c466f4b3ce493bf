//! What a run has learnt about the agents that it has used.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Cause;

/// These two bound the size of the record. Failures on further agents still count in the total.
const MAX_AGENTS: usize = 128;
const MAX_MESSAGES: usize = 16;

/// An agent's name in four bytes, since each instance lists the agents that it has failed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentHash(u32);

impl AgentHash {
    pub fn of(name: &str) -> Self {
        Self(Uuid::new_v5(&Uuid::nil(), name.as_bytes()).as_fields().0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Evidence {
    /// The attempts that failed in a way that their agent could have caused.
    pub failures: u64,
    /// The agents on which nothing has succeeded since the last failure.
    pub streaks: BTreeMap<String, Streak>,
    /// Up to two agents on which a command has started. One of two is always another than a given agent.
    pub started_on: BTreeSet<String>,
}

/// Failures in a row on one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Streak {
    pub length: u32,
    /// The run's totals when it began.
    pub successes_before: u64,
    pub failures_before: u64,
    /// Of the latest failure.
    pub cause: Cause,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Streak {
    /// Shorter ones are chance.
    pub const NOTABLE: u32 = 3;

    pub fn is_notable(&self) -> bool {
        self.length >= Self::NOTABLE
    }
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn note_failure(&mut self, agent: &str, cause: Cause, message: &str, successes: u64) {
        if cause.is_launch_failure() {
            self.started_on.remove(agent);
        }
        let known = self.streaks.remove(agent);
        if self.streaks.len() >= MAX_AGENTS {
            self.drop_shortest_streak();
        }
        let mut streak = known.unwrap_or(Streak {
            length: 0,
            successes_before: successes,
            failures_before: self.failures,
            cause,
            message: String::new(),
        });
        self.failures += 1;
        streak.length = streak.length.saturating_add(1);
        streak.cause = cause;
        let messages = self.streaks.values().filter(|other| !other.message.is_empty()).count();
        streak.message = if streak.is_notable() && messages < MAX_MESSAGES { message } else { "" }.into();
        if self.streaks.len() < MAX_AGENTS {
            self.streaks.insert(agent.into(), streak);
        }
    }

    fn drop_shortest_streak(&mut self) {
        let chance = self.streaks.iter().filter(|(_, streak)| !streak.is_notable());
        let shortest = chance.min_by_key(|(_, streak)| (streak.length, streak.failures_before));
        if let Some(agent) = shortest.map(|(agent, _)| agent.clone()) {
            self.streaks.remove(&agent);
        }
    }

    pub fn end_streak(&mut self, agent: &str) {
        self.streaks.remove(agent);
    }

    pub fn note_start(&mut self, agent: &str) {
        let fails_to_launch = self.streaks.get(agent).is_some_and(|streak| streak.cause.is_launch_failure());
        if self.wants_starts() && !fails_to_launch {
            self.started_on.insert(agent.into());
        }
    }

    pub fn wants_starts(&self) -> bool {
        self.started_on.len() < 2
    }
}
