//! Keeps the agent within its limit on open files. Each running task takes one, for its control pipe.

use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The open files that are kept from tasks, for connections, pulls, and what is open only for a moment. Of a low
/// limit, three quarters are kept.
const HEADROOM: u64 = 256;

/// The right to keep a control pipe open.
pub type Slot = OwnedSemaphorePermit;

pub struct Slots(Arc<Semaphore>);

impl Slots {
    pub fn within_limit() -> Self {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let slots = usize::try_from(limit - HEADROOM.min(limit / 4 * 3)).unwrap_or(usize::MAX);
        Self(Semaphore::new(slots.min(Semaphore::MAX_PERMITS)).into())
    }

    pub fn try_take(&self) -> Option<Slot> {
        self.0.clone().try_acquire_owned().ok()
    }

    /// Waits until a slot is free. The longest waiting gets it.
    pub async fn take(&self) -> Option<Slot> {
        self.0.clone().acquire_owned().await.ok()
    }
}
