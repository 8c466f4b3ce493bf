//! The program that executors are started from.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// This path still works after the binary has been replaced.
pub const OWN: &str = "/proc/self/exe";

/// A copy of the binary in memory. An image can make its command `/proc/self/exe`, and so get hold of the
/// file that its executor was started from. That must not be the host's own.
pub fn sealed() -> io::Result<PathBuf> {
    static COPY: Mutex<Option<File>> = Mutex::new(None);
    let mut copy = COPY.lock().unwrap_or_else(PoisonError::into_inner);
    let file = match &mut *copy {
        Some(file) => file,
        slot => {
            let mut file =
                File::from(memfd_create("muster", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
            io::copy(&mut File::open(OWN)?, &mut file)?;
            fcntl_add_seals(&file, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
            slot.insert(file)
        }
    };
    Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}
