//! Keeps the agent within its limit on open files. Each running task takes one, for its control pipe.

use std::{io, sync::Arc, thread, time::Duration};

use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::failure::is_exhausted;

/// For connections, pulls, and what is open only for a moment. Of a low limit, three quarters are kept.
const RESERVE: u64 = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// The right to keep a control pipe open.
pub type Slot = OwnedSemaphorePermit;

pub struct Slots(Arc<Semaphore>);

impl Slots {
    pub fn within_limit() -> Self {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let slots = usize::try_from(limit - RESERVE.min(limit / 4 * 3)).unwrap_or(usize::MAX);
        Self(Semaphore::new(slots.min(Semaphore::MAX_PERMITS)).into())
    }

    pub fn try_take(&self) -> Option<Slot> {
        self.0.clone().try_acquire_owned().ok()
    }

    /// Waits its turn.
    pub async fn take(&self) -> Option<Slot> {
        self.0.clone().acquire_owned().await.ok()
    }
}

/// Blocks for as long as the work fails for want of open files or of memory. The whole machine can run out,
/// whatever the agent does.
pub fn outwait_shortage<T>(mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match work() {
            Err(error) if is_exhausted(&error) => thread::sleep(RETRY_PAUSE),
            outcome => return outcome,
        }
    }
}
