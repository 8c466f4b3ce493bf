//! Notices steps that do not come back. A step that hangs cannot say so itself, so each is entered here first.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crds::{Link, Reason};
use uuid::Uuid;

/// Each of the steps normally takes a few milliseconds.
const OVERDUE_AFTER: Duration = Duration::from_secs(20);

/// What the agent waits for, the most telling first. No task can make one of these slow by what it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// For processes that have outlived SIGKILL. It is overdue from the start.
    Survivors,
    Launch,
    /// For an executor that was told to kill its task.
    Kill,
    Conclusion,
    Disk,
    /// For another task to end, so that this one may open its control pipe.
    Slot,
}

impl Wait {
    /// Every namespace can read the complaint, so it names no task.
    pub fn complaint(self) -> Link {
        let limit = crds::Duration::from(OVERDUE_AFTER);
        let stuck = |message: String| Link::new(Reason::Stuck, message);
        match self {
            Self::Survivors => {
                stuck("a task's process cannot be killed, as on a dead mount or a hung device".into())
            }
            Self::Launch => stuck(format!("a task's launch has hung for {limit}, as on a dead mount")),
            Self::Kill => stuck(format!("a task is still there {limit} after it was to be killed")),
            Self::Conclusion => stuck(format!("how a task ended has been impossible to read for {limit}")),
            Self::Disk => stuck(format!("work in the data directory has hung for {limit}")),
            Self::Slot => Link::new(
                Reason::RuntimeError,
                "it runs as many tasks as its limit on open files allows, and more wait; raise that limit",
            ),
        }
    }
}

#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<Waits>>);

#[derive(Default)]
struct Waits {
    /// When each is overdue, and the task that it is for. Within a kind, the oldest comes first.
    open: BTreeMap<(Wait, u64), (Instant, Option<Uuid>)>,
    count: u64,
}

/// Dropping this says that the step has come back.
#[must_use]
pub struct Waiting(Watchdog, (Wait, u64));

impl Watchdog {
    fn waits(&self) -> MutexGuard<'_, Waits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, wait: Wait, task: Option<Uuid>) -> Waiting {
        let allowed = if wait == Wait::Survivors { Duration::ZERO } else { OVERDUE_AFTER };
        let mut waits = self.waits();
        waits.count += 1;
        let key = (wait, waits.count);
        waits.open.insert(key, (Instant::now() + allowed, task));
        Waiting(self.clone(), key)
    }

    pub fn overdue(&self, now: Instant) -> Option<(Wait, Option<Uuid>)> {
        self.waits()
            .open
            .iter()
            .find(|(_, (due, _))| *due <= now)
            .map(|((wait, _), (_, task))| (*wait, *task))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.waits().open.remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_telling_of_the_overdue_waits_is_named_while_it_lasts() {
        let watchdog = Watchdog::default();
        let overdue = |after| watchdog.overdue(Instant::now() + after).map(|(wait, _)| wait);
        let slot = watchdog.begin(Wait::Slot, None);
        let launch = watchdog.begin(Wait::Launch, None);
        assert_eq!(overdue(OVERDUE_AFTER), Some(Wait::Launch));
        drop(launch);
        assert_eq!(overdue(OVERDUE_AFTER), Some(Wait::Slot));
        drop(slot);
        assert_eq!(overdue(OVERDUE_AFTER), None);
        let _survivors = watchdog.begin(Wait::Survivors, None);
        assert_eq!(overdue(Duration::ZERO), Some(Wait::Survivors));
    }
}
