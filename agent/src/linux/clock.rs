//! The clock by which leases run out.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The agent and its executors share this clock, nobody can set it, and it counts a suspend.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::MAX, Duration::from)
}
