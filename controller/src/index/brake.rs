//! When many agents fall silent together, the network is a likelier cause than the machines, and their
//! tasks are probably running. Giving them all up would kill that work, and flood the agents that are left.

use std::time::Duration;

const LEAST_AGENTS: usize = 5;
/// The brake engages at one in this many of the fleet.
const SHARE: usize = 3;
/// While it holds, one agent in this many is given up at each release, and at least one.
const RELEASED_SHARE: usize = 100;
const RELEASES_PER_TIMEOUT: u32 = 3;

/// Counts of the agents that have not been given up.
#[derive(Default)]
pub struct Silence {
    pub all: usize,
    /// Unheard for half the timeout. Heartbeats are spread out, so agents that went together time out apart.
    pub quiet: usize,
    /// Unheard for the whole timeout, with live Tasks.
    pub overdue: usize,
}

#[derive(Default)]
pub struct Brake {
    /// On the listening clock, while the brake holds.
    pub next_release: Option<Duration>,
}

impl Brake {
    /// How many of the overdue agents may be given up now. Once engaged, it holds until none is left.
    pub fn allows(&mut self, silence: &Silence, now: Duration, timeout: Duration) -> usize {
        let is_mass_silence = silence.quiet >= LEAST_AGENTS && silence.quiet * SHARE >= silence.all;
        if silence.overdue == 0 && !is_mass_silence {
            self.next_release = None;
        }
        if self.next_release.is_none() {
            if !is_mass_silence || silence.overdue == 0 {
                return silence.overdue;
            }
            tracing::warn!(
                "{} of {} agents are silent; replacing their work slowly",
                silence.quiet,
                silence.all
            );
        }
        if self.next_release.is_some_and(|at| now < at) {
            return 0;
        }
        self.next_release = Some(now + timeout / RELEASES_PER_TIMEOUT);
        (silence.all / RELEASED_SHARE).max(1)
    }
}
