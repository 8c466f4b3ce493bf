//! Holds an exclusive Job back while a task that was given up could still be running.
//!
//! A heartbeat is noted before the store is read for its renewal, and a renewal leaves out what that read
//! shows as ended. So once a loss is stored, the controller has been told of every heartbeat that can have
//! renewed the lost task. A loss is counted in a later plan than the one that stores it.

use std::{collections::BTreeMap, mem, time::Duration};

use crds::{Chain, JobSpec, Link, Reason};
use records::keys;

use crate::{
    clock::Clock,
    index::{Fleet, JobEntry},
    queue::WorkQueue,
};

/// The lease, and a margin for the kill to take effect and for a clock that runs slow.
fn longest(lease: Duration) -> Duration {
    lease + (lease / 10).max(Duration::from_secs(1))
}

/// For a Task that has ended: notes the latest that its lease can have been granted, if it may be running.
pub fn note_stray(task: &str, entry: &mut JobEntry, fleet: &Fleet, listened: Duration) {
    if let Some(task) = entry.tasks.get(task).filter(|task| task.exclusive && task.may_linger) {
        let granted = fleet.agent(&task.agent).map_or(listened, |agent| agent.stored.sighted_at);
        entry.stray_lease = entry.stray_lease.max(Some(granted));
    }
}

/// Why an exclusive Job has to wait, if it has. It is woken when the lease has run out.
pub fn outstanding(
    spec: &JobSpec,
    entry: &JobEntry,
    clock: Clock,
    lease: Duration,
    queue: &mut WorkQueue,
) -> Option<Chain> {
    let granted = entry.stray_lease.filter(|_| spec.exclusive)?;
    let left = (granted + longest(lease)).saturating_sub(clock.listened);
    if left.is_zero() {
        return None;
    }
    queue.wake_at(&entry.turn, clock.wall.checked_add(left).ok(), clock.wall);
    let lease = crds::Duration::from(lease);
    let message = format!("an earlier attempt could be running until its lease of {lease} has run out");
    Some(Link::new(Reason::WaitingForLease, message).into())
}

/// For a Job that is gone, whose endings are not counted. It may have been a CronJob's, whose next Job has to
/// wait for its stray leases too, so they are noted for its namespace.
pub fn pass_on(
    entry: &mut JobEntry,
    fleet: &Fleet,
    by_namespace: &mut BTreeMap<String, Duration>,
    listened: Duration,
    lease: Duration,
) {
    let mut note = |namespace: &str, granted: Option<Duration>| {
        let Some(granted) = granted else { return };
        let latest = by_namespace.entry(namespace.into()).or_default();
        *latest = granted.max(*latest);
        by_namespace.retain(|_, granted| *granted + longest(lease) > listened);
    };
    // After a restart only the keys of its Tasks tell the namespace.
    for (_, key) in mem::take(&mut entry.tasks.uncounted) {
        note_stray(&key, entry, fleet, listened);
        note(keys::namespace_of(&key), entry.stray_lease);
    }
    note(&entry.turn.namespace, entry.stray_lease);
}
