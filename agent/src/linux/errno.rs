//! What the error of a system call means.

use std::{io, thread, time::Duration};

use nix::errno::Errno;

const RETRY_PAUSE: Duration = Duration::from_millis(20);

fn errno(error: &io::Error) -> Option<Errno> {
    error.raw_os_error().map(Errno::from_raw)
}

/// Whether the process or the machine is short of something for now, which says nothing about any file.
pub fn is_exhausted(error: &io::Error) -> bool {
    matches!(errno(error), Some(Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE | Errno::EAGAIN))
}

pub fn is_disk_fault(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::StorageFull
        || matches!(errno(error), Some(Errno::EDQUOT | Errno::EIO | Errno::EUCLEAN))
}

/// The error's text, without `(os error 2)`.
pub fn brief(error: &io::Error) -> String {
    errno(error).map_or_else(|| error.to_string(), |errno| errno.desc().to_lowercase())
}

/// Blocks for as long as the work fails for want of open files or of memory. The whole machine can run out,
/// whatever the agent does.
pub fn retry_while_exhausted<T>(mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match work() {
            Err(error) if is_exhausted(&error) => thread::sleep(RETRY_PAUSE),
            outcome => return outcome,
        }
    }
}
