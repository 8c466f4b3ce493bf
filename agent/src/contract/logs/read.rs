//! The agent's end of a log.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
};

use protocol::link::{Answer, LOG_CHUNK_BYTES, LogStart};

use super::{KEPT_BYTES, SEGMENT_BYTES};
use crate::contract::{journal::Journal, task_dir::TaskDir};

pub fn read(dir: &TaskDir, from: LogStart) -> io::Result<Answer> {
    let answer = match try_read(dir, from) {
        // The task has not begun, or the segment has just been dropped, and the reader will ask again.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let next = if let LogStart::Offset(offset) = from { offset } else { 0 };
            Answer::Log { data: Vec::new(), next, end: end_of(dir)?, finished: false }
        }
        other => other?,
    };
    // This is checked last, because `drop_all` makes the mark before the segments go.
    if dir.log_dropped().try_exists()? {
        return Ok(Answer::Failed("the output was dropped to stay within --log-budget".into()));
    }
    Ok(answer)
}

fn try_read(dir: &TaskDir, from: LogStart) -> io::Result<Answer> {
    // Read first: once the journal has an ending, the output is complete.
    let journal = Journal::read(dir)?;
    let stored = end_of(dir)?;
    let unwritten = journal
        .unwritten
        .as_ref()
        .and_then(|note| note.text.as_bytes().get(usize::try_from(stored.checked_sub(note.offset)?).ok()?..));
    let log = Log { dir, stored, unwritten: unwritten.unwrap_or_default() };
    let start = match from {
        LogStart::Offset(offset) => offset.clamp(log.oldest(), log.end()),
        LogStart::LastLines(lines) => log.start_of_last(lines)?,
    };
    let segment_end = (start / SEGMENT_BYTES + 1) * SEGMENT_BYTES;
    let next = log.end().min(start + LOG_CHUNK_BYTES).min(segment_end);
    let data = log.read_within_segment(start, next)?;
    Ok(Answer::Log { data, next, end: log.end(), finished: journal.end.is_some() })
}

pub fn size(dir: &TaskDir) -> io::Result<u64> {
    Ok(end_of(dir)?.min(KEPT_BYTES + SEGMENT_BYTES))
}

/// Deletes the output. One segment is renamed to be the mark that says so, since a full disk may not take a new
/// file.
pub fn drop_all(dir: &TaskDir) -> io::Result<()> {
    let segments = dir.log_segments()?;
    let Some((mark, others)) = segments.split_first() else { return Ok(()) };
    fs::rename(dir.log_segment(*mark), dir.log_dropped())?;
    nix::unistd::truncate(&dir.log_dropped(), 0)?;
    others.iter().try_for_each(|index| fs::remove_file(dir.log_segment(*index)))
}

/// The offset at which the segments end, which is 0 for a task that has no directory.
fn end_of(dir: &TaskDir) -> io::Result<u64> {
    let last = match dir.log_segments() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        segments => segments?.into_iter().max(),
    };
    let Some(last) = last else { return Ok(0) };
    Ok(last * SEGMENT_BYTES + fs::metadata(dir.log_segment(last))?.len())
}

struct Log<'a> {
    dir: &'a TaskDir,
    /// The offset at which the segments end.
    stored: u64,
    /// What follows them, from the journal.
    unwritten: &'a [u8],
}

impl Log<'_> {
    fn oldest(&self) -> u64 {
        self.stored.saturating_sub(KEPT_BYTES)
    }

    fn end(&self) -> u64 {
        self.stored + self.unwritten.len() as u64
    }

    fn read_within_segment(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut data = vec![0; end.min(self.stored).saturating_sub(start) as usize];
        if !data.is_empty() {
            File::open(self.dir.log_segment(start / SEGMENT_BYTES))?
                .read_exact_at(&mut data, start % SEGMENT_BYTES)?;
        }
        let past_segments = |offset: u64| offset.saturating_sub(self.stored) as usize;
        data.extend(&self.unwritten[past_segments(start)..past_segments(end)]);
        Ok(data)
    }

    fn start_of_last(&self, mut lines: u64) -> io::Result<u64> {
        if lines == 0 {
            return Ok(self.end());
        }
        // A newline at the very end closes the last line, and starts none.
        let mut position = self.end().saturating_sub(1);
        while position > self.oldest() {
            let start = ((position - 1) / LOG_CHUNK_BYTES * LOG_CHUNK_BYTES).max(self.oldest());
            let chunk = self.read_within_segment(start, position)?;
            for (offset, _) in chunk.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                lines -= 1;
                if lines == 0 {
                    return Ok(start + offset as u64 + 1);
                }
            }
            position = start;
        }
        Ok(self.oldest())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::logs::Writer;

    fn read_all(dir: &TaskDir, mut from: LogStart) -> Vec<u8> {
        let mut all = Vec::new();
        loop {
            let Answer::Log { data, next, end, .. } = read(dir, from).unwrap() else { panic!("not a log") };
            all.extend(data);
            from = LogStart::Offset(next);
            if next >= end {
                return all;
            }
        }
    }

    #[test]
    fn keeps_the_newest_output_and_finds_its_last_lines() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = TaskDir(scratch.path().into());
        assert_eq!(read_all(&dir, LogStart::LastLines(3)), b"");

        let lines: Vec<_> = (0..800).map(|number| format!("{number:03}{}\n", "x".repeat(100_000))).collect();
        let output = lines.concat().into_bytes();
        assert!(Writer::new(dir.clone()).append(&output).is_none());
        assert!(read_all(&dir, LogStart::Offset(0)) == output[output.len() - KEPT_BYTES as usize..]);
        assert!(read_all(&dir, LogStart::LastLines(50)) == lines[750..].concat().as_bytes());
        assert_eq!(read_all(&dir, LogStart::LastLines(0)), b"");
        assert_eq!(dir.log_segments().unwrap().len(), 17);
    }
}
