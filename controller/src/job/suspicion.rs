//! Which agents a run stops using: those on which its tasks keep failing while they do not elsewhere.
//!
//! The answer is worked out afresh from the evidence, so it changes when the tasks begin to fail elsewhere too.

use std::collections::BTreeSet;

use crate::stored::{Evidence, Streak};

/// How rarely a run with bad inputs, on sound agents, may come to suspect one.
const FALSE_ALARM_RATE: f64 = 1e-3;
/// Once a run has had successes, a few failures in a row are more likely neighbouring inputs than a machine.
const LATE_STREAK: u32 = 6;
/// Agents that begin to fail together in the middle of a run point at its inputs, but a rack can break too. So
/// each counts against the others with this many failures, and not with its whole streak.
const LATE_STREAK_WEIGHT: u64 = 2;

/// The run's attempts that have not failed.
pub struct Survivors<F> {
    pub succeeded: u64,
    pub live: u32,
    /// How many of those are on an agent.
    pub live_on: F,
}

pub fn suspects(evidence: &Evidence, survivors: Survivors<impl Fn(&str) -> u32>) -> BTreeSet<String> {
    let failing: Vec<_> = evidence.streaks.iter().filter(|(_, streak)| streak.is_notable()).collect();
    let live_there: u32 = failing.iter().map(|(agent, _)| (survivors.live_on)(agent)).sum();
    let live = u64::from(survivors.live.saturating_sub(live_there));
    // Successes from before the last agent began to fail do not show that the work can still succeed.
    let has_no_success_since = |streak: &Streak| streak.successes_before >= survivors.succeeded;
    if live == 0 && failing.iter().any(|(_, streak)| has_no_success_since(streak)) {
        return BTreeSet::new();
    }

    let in_streaks: u64 = failing.iter().map(|(_, streak)| u64::from(streak.length)).sum();
    let late_streaks = failing.iter().filter(|(_, streak)| is_late(streak)).count() as u64;
    let is_suspect = |streak: &Streak| {
        let of_other_streaks = (late_streaks - u64::from(is_late(streak))) * LATE_STREAK_WEIGHT;
        let elsewhere_since = |failures: u64, successes: u64| Attempts {
            failed: evidence.failures.saturating_sub(failures + in_streaks) + of_other_streaks,
            survived: survivors.succeeded.saturating_sub(successes) + live,
        };
        let overall = elsewhere_since(0, 0);
        let lately = elsewhere_since(streak.failures_before, streak.successes_before);
        // No input is to blame for a command that never started.
        streak.cause.is_launch_failure() || is_beyond_chance(streak, overall, lately)
    };
    failing.iter().filter(|(_, streak)| is_suspect(streak)).map(|(agent, _)| (*agent).clone()).collect()
}

fn is_late(streak: &Streak) -> bool {
    streak.successes_before > 0
}

#[derive(Clone, Copy)]
struct Attempts {
    failed: u64,
    survived: u64,
}

impl Attempts {
    /// By the rule of succession, which is cautious about few attempts.
    fn failure_rate(self) -> f64 {
        (self.failed + 1) as f64 / (self.failed + self.survived + 2) as f64
    }
}

fn is_beyond_chance(streak: &Streak, overall: Attempts, lately: Attempts) -> bool {
    let rate = overall.failure_rate().max(lately.failure_rate());
    // Each failure elsewhere was one more chance for a streak to begin.
    let chance = rate.powf(streak.length.into()) * (overall.failed + 1) as f64;
    chance < FALSE_ALARM_RATE && (streak.length >= LATE_STREAK || !is_late(streak))
}
