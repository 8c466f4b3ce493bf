//! Layers on their way to the disk. What has arrived outlasts a failed pull, so that the next can go on from it.

use std::{
    collections::VecDeque,
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use ring::digest::Context;
use tempfile::{NamedTempFile, TempPath};

use crate::images::manifest::Digest;

/// After this long, no retry is likely to come for an interrupted download.
const KEPT_FOR: Duration = Duration::from_secs(3600);
const MAX_KEPT: usize = 256;

/// The interrupted downloads, oldest first.
#[derive(Default)]
pub struct Downloads(Mutex<VecDeque<(Instant, Part)>>);

#[derive(Clone)]
struct Part {
    key: String,
    path: Arc<TempPath>,
    length: u64,
    /// The hash of the first `length` bytes of the file.
    hasher: Context,
}

/// A download that is under way. If it is dropped with something in it, it joins the interrupted downloads.
pub struct Download {
    downloads: Arc<Downloads>,
    part: Part,
}

impl Downloads {
    /// The interrupted download with this key, or else a new one in the directory.
    pub fn take(self: &Arc<Self>, key: String, digest: &Digest, directory: &Path) -> io::Result<Download> {
        let mut kept = self.kept();
        let position = kept.iter().position(|(_, part)| part.key == key);
        let part = match position.and_then(|position| kept.remove(position)) {
            Some((_, part)) => part,
            None => {
                let path = NamedTempFile::new_in(directory)?.into_temp_path().into();
                Part { key, path, length: 0, hasher: digest.hasher() }
            }
        };
        Ok(Download { downloads: self.clone(), part })
    }

    /// Deletes those that are stale or do not fit. Returns the bytes that the rest take.
    pub fn trim(&self, budget: u64) -> u64 {
        let mut kept = self.kept();
        let mut bytes: u64 = kept.iter().map(|(_, part)| part.length).sum();
        let mut deleted = Vec::new();
        while let Some((since, part)) = kept.front()
            && (bytes > budget || kept.len() > MAX_KEPT || since.elapsed() > KEPT_FOR)
        {
            bytes -= part.length;
            deleted.extend(kept.pop_front());
        }
        // Deleting takes long, so it waits until the list is unlocked.
        drop(kept);
        bytes
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<(Instant, Part)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Download {
    pub fn length(&self) -> u64 {
        self.part.length
    }

    pub fn matches(&self, digest: &Digest) -> bool {
        digest.matches(self.part.hasher.clone())
    }

    /// This blocks. It owns the download, so that no other pull can take it up in the middle of a write.
    pub fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        let file = File::options().write(true).open(&*self.part.path)?;
        file.write_all_at(bytes, self.part.length)?;
        self.part.length += bytes.len() as u64;
        self.part.hasher.update(bytes);
        Ok(self)
    }

    pub fn clear(&mut self) {
        self.part.length = 0;
        self.part.hasher = Context::new(self.part.hasher.algorithm());
    }

    /// The file has exactly the bytes that were hashed, and no name any more.
    pub fn into_file(mut self) -> io::Result<File> {
        let file = File::options().read(true).write(true).open(&*self.part.path)?;
        file.set_len(self.part.length)?;
        self.clear();
        Ok(file)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if self.part.length > 0 {
            self.downloads.kept().push_back((Instant::now(), self.part.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interrupted_downloads_are_taken_up_again_and_the_oldest_go_when_they_do_not_fit() {
        let directory = tempfile::tempdir().unwrap();
        let downloads = Arc::<Downloads>::default();
        let digest = Digest::of(b"right");
        let take = |key: &str| downloads.take(key.into(), &digest, directory.path()).unwrap();
        drop(take("old").append(b"rig").unwrap());
        let mut new = take("new").append(b"long and wrong").unwrap();
        new.clear();
        drop(new.append(b"ri").unwrap());
        assert_eq!([downloads.trim(5), downloads.trim(4)], [5, 2]);
        assert_eq!(take("old").length(), 0);

        let whole = take("new").append(b"ght").unwrap();
        assert!(whole.matches(&digest));
        assert_eq!(io::read_to_string(whole.into_file().unwrap()).unwrap(), "right");
        assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
    }
}
