//! What follows when the wall clock has been ahead: no time that was noted then may hold work up.

use std::time::Duration;

use crds::JobSpec;
use jiff::{SignedDuration, Timestamp};

use super::{Launches, visit::Visit};
use crate::{State, state::Run};

/// How far the clocks of two servers may differ before the later one is taken to have been wrong.
const SKEW: Duration = Duration::from_secs(60);
/// A smaller step back only makes the timers that much late.
const LEAST_STEP: SignedDuration = SignedDuration::from_secs(1);

/// Whether something that is said to have happened at this time cannot have.
pub fn is_ahead(time: Timestamp, now: Timestamp) -> bool {
    time > latest_end(Duration::ZERO, now)
}

/// The latest that a wait of this length can end, if it has begun.
pub fn latest_end(wait: Duration, now: Timestamp) -> Timestamp {
    now.checked_add(wait.saturating_add(SKEW)).unwrap_or(Timestamp::MAX)
}

impl Visit<'_> {
    /// A backoff that ends too far ahead is over, and the other waits begin again.
    pub fn forget_times_ahead(&mut self, spec: &JobSpec, run: &mut Run) {
        let now = self.now;
        run.waiting_since.take_if(|since| is_ahead(since.0, now));
        if run.finished_at.is_none() {
            run.started_at.take_if(|at| is_ahead(at.0, now));
        }
        if let Some(rollout) = &mut run.rollout {
            rollout.gained_at.take_if(|at| is_ahead(at.0, now));
        }
        let latest_retry = latest_end(spec.retry.max_backoff(), now);
        if let Some(gang) = &mut run.gang {
            gang.tries.retry_at.take_if(|at| at.0 > latest_retry);
        }
        if let Some(progress) = self.entry.progress.get_mut(&run.first) {
            progress.end_backoffs_beyond(latest_retry);
        }
    }
}

impl State {
    /// If the clock is behind what it was, has everything looked at again, so that each timer is set anew.
    pub(crate) fn reset_timers_if_behind(&mut self, before: Timestamp) {
        let now = self.clock.wall;
        if before.duration_since(now) < LEAST_STEP {
            return;
        }
        tracing::warn!("the clock went back from {before} to {now}");
        self.agenda.wake(Timestamp::MAX);
        self.crons.wake(Timestamp::MAX);
        self.jobs.values().for_each(|job| self.agenda.touch(&job.turn));
        self.launches = Launches::default();
        let fleet = &mut self.fleet;
        fleet.publish_at = fleet.publish_at.map(|_| now);
        fleet.drains.clear();
        let draining = fleet.members().filter(|member| member.agent.object.spec.drain);
        let draining: Vec<_> = draining.map(|member| member.name.clone()).collect();
        fleet.unpublished.extend(draining);
    }
}
