//! A plan that is being written, and how much room is left in it.

use std::collections::HashSet;

use bytes::Bytes;
use crds::Task;
use records::Unknown;
use store::{Key, Txn, Version, Write};

use super::Plan;
use crate::state::{Fleet, JobTasks, Reader, Subject, TaskEntry, Uid};

/// Room in a transaction.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub checks: usize,
    pub writes: usize,
    pub bytes: usize,
}

impl Room {
    /// Covers a key, and what a stop or an ending adds to a Task.
    const SLACK_BYTES: usize = 2048;

    pub const DELETE: Self = Self::put(0);

    pub const fn put(bytes: usize) -> Self {
        Self { checks: 0, writes: 1, bytes: bytes + Self::SLACK_BYTES }
    }

    pub const fn update(bytes: usize) -> Self {
        Self { checks: 1, ..Self::put(bytes) }
    }

    pub const fn and(self, other: Self) -> Self {
        Self {
            checks: self.checks + other.checks,
            writes: self.writes + other.writes,
            bytes: self.bytes + other.bytes,
        }
    }
}

/// How many checks and writes a plan may have. Tests lower these, so that small clusters fill their plans.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub checks: usize,
    pub writes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { checks: Txn::MAX_CHECKS, writes: Txn::MAX_WRITES }
    }
}

#[derive(Default)]
pub struct Draft {
    pub txn: Txn,
    pub limits: Limits,
    /// Set aside for the writes that must end the current Job's visit.
    pub reserved: Room,
    pub visited: Vec<Uid>,
    /// The Jobs whose keys have been written.
    pub written: HashSet<Uid>,
    /// The Tasks that it deletes.
    pub dropped: HashSet<Key>,
    pub examined: Vec<Key>,
    /// Whether it is full once it has a subject.
    pub is_solo: bool,
    pub subjects: Vec<Subject>,
    /// How many of the writes are for those.
    pub attributed: usize,
}

impl Draft {
    pub fn writes(&self) -> usize {
        self.txn.writes().len()
    }

    pub fn is_empty(&self) -> bool {
        self.writes() == 0
    }

    pub fn has(&self, room: Room) -> bool {
        const SEQUENCE: Room = Room::update(0);
        let needed = room.and(self.reserved).and(SEQUENCE);
        (!self.is_solo || self.subjects.is_empty())
            && self.txn.checks().len() + needed.checks <= self.limits.checks
            && self.writes() + needed.writes <= self.limits.writes
            && self.txn.bytes() + needed.bytes <= Txn::MAX_BYTES
    }

    /// Puts the writes since the last call, if there were any, down to this subject.
    pub fn attribute(&mut self, subject: &Subject) {
        if self.writes() > self.attributed {
            self.attributed = self.writes();
            self.subjects.push(subject.clone());
        }
    }

    pub fn reserve(&mut self, room: Room) -> bool {
        let available = self.has(room);
        if available {
            self.reserved = self.reserved.and(room);
        }
        available
    }

    /// Replaces a value that others write too.
    pub fn update(&mut self, key: &Key, version: Version, value: Bytes) {
        self.txn.check(key.clone(), Some(version)).put(key.clone(), value);
    }

    /// Changes a Task unless its agent has reported in the meantime. Returns `false` for lack of room.
    pub fn edit_task(
        &mut self,
        key: &Key,
        tasks: &mut JobTasks,
        fleet: &mut Fleet,
        edit: impl FnOnce(&mut Task),
    ) -> bool {
        let Some(entry) = tasks.get(key).filter(|entry| !entry.is_unreadable) else { return true };
        if !self.has(Room::update(entry.stored.len())) {
            return false;
        }
        let Some(mut task) = entry.decode(key) else { return true };
        let unknown = Unknown::of(&entry.stored, &task);
        edit(&mut task);
        let (written, version) = (records::encode(&task), entry.version);
        let stored = unknown.map(|unknown| unknown.restore(&written)).unwrap_or(written);
        self.update(key, version, stored.clone());
        tasks.put(key.clone(), TaskEntry::new(&task, stored, version), fleet);
        true
    }

    pub fn finish(self, reader: &Reader) -> Option<Plan> {
        let Self { txn, visited, examined, subjects, .. } = self;
        let plan = Plan { txn: with_unknown_fields(txn, reader), visited, examined, subjects };
        (!plan.txn.writes().is_empty()).then_some(plan)
    }
}

/// Puts back what a newer release stored in the records that are rewritten.
fn with_unknown_fields(txn: Txn, reader: &Reader) -> Txn {
    if !txn.writes().iter().any(|write| reader.has_unknown(&write.key)) {
        return txn;
    }
    let mut whole = Txn::default();
    for check in txn.checks() {
        whole.check(check.key.clone(), check.version);
    }
    for Write { key, value } in txn.writes().iter().cloned() {
        match value.map(|value| reader.restore(&key, value)) {
            Some(value) => whole.put(key, value),
            None => whole.delete(key),
        };
    }
    whole
}
