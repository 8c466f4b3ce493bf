//! Holds an exclusive Job back while a task that was given up could still be running.
//!
//! A heartbeat is noted before the store is read for its renewal, and a renewal leaves out what that read
//! shows as ended. So once a loss is stored, the controller has been told of every heartbeat that can have
//! renewed the lost task. A loss is counted in a later plan than the one that stores it.

use std::time::Duration;

use crds::{Chain, JobSpec, Link, Reason};

use super::visit::Visit;

/// The lease, and a margin for the kill to take effect and for a clock that runs slow.
pub fn longest(lease: Duration) -> Duration {
    lease + (lease / 10).max(Duration::from_secs(1))
}

impl Visit<'_> {
    pub fn note_stray_lease(&mut self, key: &str) {
        if let Some(task) = self.entry.tasks.get(key).filter(|task| task.exclusive && task.may_linger) {
            let granted = self.fleet.member(&task.agent).map_or(self.listened, |it| it.agent.sighted_at);
            self.entry.stray_lease = self.entry.stray_lease.max(Some(granted));
        }
    }

    pub fn outstanding_lease(&mut self, spec: &JobSpec) -> Option<Chain> {
        let granted = self.entry.stray_lease.filter(|_| spec.exclusive)?;
        let left = (granted + longest(self.agent_timeout)).saturating_sub(self.listened);
        if left.is_zero() {
            return None;
        }
        self.wake_at(self.now.checked_add(left).ok());
        let lease = crds::Duration::from(self.agent_timeout);
        let message = format!("an earlier attempt could be running until its lease of {lease} has run out");
        Some(Link::new(Reason::WaitingForLease, message).into())
    }
}
