//! What every part of the simulated cluster shares.

use std::time::Duration;

use controller::Limits;
use jiff::Timestamp;

use crate::{dice::Dice, history::History, ledger::Ledger};

pub const AGENT_TIMEOUT: Duration = Duration::from_secs(6);
pub const CPUS_PER_AGENT: u64 = 4;

pub struct World {
    pub now: Duration,
    pub dice: Dice,
    /// Once this is set, nothing is late or lost any more.
    pub is_calm: bool,
    pub ledger: Ledger,
    pub history: History,
    /// When a leader last reached the store.
    pub led_at: Duration,
    pub limits: Limits,
    /// How far the wall clock has been put forward, so that schedules come round within a short run.
    pub skipped: Duration,
    pub is_a_year_ahead: bool,
}

impl World {
    pub fn wall(&self) -> Timestamp {
        let error = Duration::from_secs(if self.is_a_year_ahead { 365 * 86_400 } else { 0 });
        Timestamp::constant(1_800_000_000, 0) + self.now + self.skipped + error
    }

    pub fn mishap(&mut self, one_in: usize) -> bool {
        !self.is_calm && self.dice.one_in(one_in)
    }

    /// A time from now on, at most this far off.
    pub fn within(&mut self, longest: Duration) -> Duration {
        self.now + self.dice.up_to(longest)
    }

    /// When something that is begun now is done: mostly at once, and now and then seconds later.
    pub fn soon(&mut self) -> Duration {
        match () {
            () if self.mishap(40) => self.within(AGENT_TIMEOUT),
            () if self.mishap(4) => self.within(AGENT_TIMEOUT / 12),
            () => self.now,
        }
    }

    pub fn note(&mut self, event: String) {
        self.history.note(self.now, event);
    }
}
