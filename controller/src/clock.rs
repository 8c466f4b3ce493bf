//! The planner's two clocks, and how it tells that a stored time came from a wall clock that was ahead.

use std::time::Duration;

use crds::Time;
use jiff::{SignedDuration, Timestamp};

/// How far the clocks of two servers may differ before the later one is taken to have been wrong.
const SKEW: Duration = Duration::from_secs(60);
/// A schedule waits for a clock that goes back by up to this, so that no time is repeated. After a longer step
/// the clock was wrong, and so were the times that it gave.
const LONGEST_SCHEDULE_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub wall: Timestamp,
    /// How long the controller has been able to hear agents. Their silence is measured on this.
    pub listened: Duration,
}

/// Whether something that is said to have happened at this time cannot have.
pub fn is_ahead(time: Timestamp, now: Timestamp) -> bool {
    time > latest_end(Duration::ZERO, now)
}

/// The latest that a wait of this length can end, if it has begun.
pub fn latest_end(wait: Duration, now: Timestamp) -> Timestamp {
    now.checked_add(wait.saturating_add(SKEW)).unwrap_or(Timestamp::MAX)
}

/// The latest time that a schedule would wait for.
pub fn schedule_horizon(now: Timestamp) -> Timestamp {
    now.checked_add(LONGEST_SCHEDULE_WAIT).unwrap_or(Timestamp::MAX)
}

pub fn is_far_ahead(time: Time, now: Timestamp) -> bool {
    time.0 > schedule_horizon(now)
}
