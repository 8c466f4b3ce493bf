//! Measures the disk that a task's own files take, a little at a time, so that the executor stays responsive.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::linux::disk::Sizes;

const FILES_PER_STEP: usize = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// Pausing for this many times as long as the measuring took keeps the cost to a few percent of a core.
const PAUSE_PER_WORK: u32 = 20;

pub struct DiskUsage {
    directory: PathBuf,
    pub limit: u64,
    /// The rest of the files, the bytes so far, and when the walk began.
    walk: Option<(Sizes, u64, Instant)>,
    pub due: Instant,
}

impl DiskUsage {
    pub fn new(directory: PathBuf, limit: u64) -> Self {
        Self { directory, limit, walk: None, due: Instant::now() + SHORTEST_PAUSE }
    }

    /// Does the next bit of measuring. Returns whether that has shown the limit to be exceeded.
    pub fn step(&mut self) -> bool {
        let begin = || (Sizes::beneath(&self.directory), 0, Instant::now());
        let (files, bytes, began) = self.walk.get_or_insert_with(begin);
        let mut seen = 0;
        for size in files.take(FILES_PER_STEP) {
            seen += 1;
            *bytes += size;
        }
        let is_exceeded = *bytes > self.limit;
        if seen < FILES_PER_STEP {
            self.due = Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_WORK);
            self.walk = None;
        }
        is_exceeded
    }

    /// Measures afresh, all at once, so that a quick task's ending does not depend on timing.
    pub fn is_exceeded(&mut self) -> bool {
        self.walk = None;
        while !self.step() {
            if self.walk.is_none() {
                return false;
            }
        }
        true
    }
}
