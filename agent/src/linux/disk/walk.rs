//! Measures a tree of any depth, while it may be changing.

use std::{ffi::CStr, os::fd::BorrowedFd, path::Path};

use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, openat, statat},
    path::Arg,
};

/// Directories below this depth are closed while the walk is beneath them, to spare file descriptors.
const OPEN_LEVELS: usize = 16;

/// Yields the bytes that each name beneath a directory accounts for. It follows no links, and builds no paths,
/// since a tree can be deeper than the longest path.
pub struct Sizes {
    /// From the top down to the directory that is being read.
    levels: Vec<Level>,
}

struct Level {
    entries: Option<Dir>,
    /// Where to go on reading, once the directory has been opened again.
    offset: i64,
    inode: u64,
}

impl Sizes {
    pub fn beneath(top: &Path) -> Self {
        Self { levels: Level::open(CWD, top).into_iter().collect() }
    }

    /// Returns the size of this entry of the current directory, and goes into it if it is a directory.
    fn visit(&mut self, name: &CStr) -> Option<u64> {
        let is_deep = self.levels.len() > OPEN_LEVELS;
        let level = self.levels.last_mut()?;
        let directory = level.entries.as_ref()?.fd().ok()?;
        let file = statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        if is_directory(&file)
            && let Some(inner) = Level::open(directory, name)
        {
            level.entries.take_if(|_| is_deep);
            self.levels.push(inner);
        }
        Some(share_of(&file))
    }

    /// If the directory was moved meanwhile, the walk goes on at the nearest level that is still open.
    fn ascend(&mut self) {
        let inner = self.levels.pop().and_then(|level| level.entries);
        if let Some(level) = self.levels.last_mut().filter(|level| level.entries.is_none()) {
            level.entries = inner.and_then(|inner| {
                let above = Level::open(inner.fd().ok()?, c"..").filter(|it| it.inode == level.inode)?;
                let mut entries = above.entries?;
                entries.seek(level.offset).ok().map(|()| entries)
            });
        }
    }
}

impl Level {
    fn open(parent: BorrowedFd, name: impl Arg) -> Option<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let entries = Dir::new(openat(parent, name, flags, Mode::empty()).ok()?).ok()?;
        Some(Self { inode: entries.stat().ok()?.st_ino, entries: Some(entries), offset: 0 })
    }
}

impl Iterator for Sizes {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        loop {
            let level = self.levels.last_mut()?;
            let Some(Ok(entry)) = level.entries.as_mut().and_then(Dir::read) else {
                self.ascend();
                continue;
            };
            level.offset = entry.offset();
            if ![c".", c".."].contains(&entry.file_name()) {
                return Some(self.visit(entry.file_name()).unwrap_or(0));
            }
        }
    }
}

fn is_directory(file: &Stat) -> bool {
    FileType::from_raw_mode(file.st_mode) == FileType::Directory
}

/// A file's blocks are divided among its names.
#[allow(clippy::unnecessary_cast, reason = "the fields' types depend on the architecture")]
fn share_of(file: &Stat) -> u64 {
    file.st_blocks as u64 * 512 / if is_directory(file) { 1 } else { (file.st_nlink as u64).max(1) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_name_is_counted_once_at_any_depth_and_no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let [inner, outer] = ["inner", "outer"].map(|name| scratch.path().join(name));
        fs::create_dir(&inner).unwrap();
        for level in 0..1000 {
            fs::create_dir_all(outer.join(format!("beside-{level}"))).unwrap();
            std::os::unix::fs::symlink(scratch.path(), outer.join(format!("link-{level}"))).unwrap();
            fs::rename(&inner, outer.join("deeper")).unwrap();
            fs::rename(&outer, &inner).unwrap();
        }
        assert_eq!(Sizes::beneath(&inner).count(), 3000);
        crate::linux::disk::remove_tree(&inner);
    }

    #[test]
    fn a_directory_that_is_moved_away_does_not_lead_the_walk_out_of_the_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let deepest = scratch.path().join("top").join("d/".repeat(2 * OPEN_LEVELS));
        fs::create_dir_all(&deepest).unwrap();
        (0..100).for_each(|name| fs::write(scratch.path().join(name.to_string()), "").unwrap());
        let mut sizes = Sizes::beneath(&scratch.path().join("top"));
        assert_eq!(sizes.by_ref().take(2 * OPEN_LEVELS).count(), 2 * OPEN_LEVELS);
        fs::rename(deepest, scratch.path().join("moved")).unwrap();
        assert_eq!(sizes.count(), 0);
    }
}
