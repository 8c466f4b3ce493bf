//! Reading much, at any pace, as it was at one version.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Change, Entry, Expired, Key, Version,
    mirror::{Entries, Mirror},
};

/// How much all scans together may hold of values that were replaced before they got to them.
pub const SCAN_BYTES: usize = 64 << 20;

/// Hands out the entries under a prefix in key order. It holds only those that have changed since it
/// began. Past [`SCAN_BYTES`], the scan that has waited longest for its reader gets [`Expired`].
pub struct Scan {
    mirror: Arc<Mirror>,
    id: u64,
    version: Version,
}

impl Scan {
    pub(crate) fn new(mirror: Arc<Mirror>, id: u64, version: Version) -> Self {
        Self { mirror, id, version }
    }

    /// The version that it shows.
    pub fn version(&self) -> Version {
        self.version
    }

    /// `None` at the end.
    pub fn next_entry(&mut self) -> Result<Option<Entry>, Expired> {
        self.mirror.advance_scan(self.id).ok_or(Expired(self.version))
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        self.mirror.scans().close(self.id);
    }
}

/// How far one scan has come.
pub(crate) struct Cursor {
    prefix: String,
    version: Version,
    /// The last key that was handed out.
    after: Key,
    /// Entries that lie ahead and have changed, as they were.
    replaced: BTreeMap<Key, Entry>,
    bytes: usize,
    /// On the clock of [`Scans`].
    last_read: u64,
}

impl Cursor {
    pub fn new(prefix: &str, after: &str, version: Version) -> Self {
        let replaced = BTreeMap::new();
        Self { prefix: prefix.into(), version, after: after.into(), replaced, bytes: 0, last_read: 0 }
    }

    /// Keeps what a change replaced, if that is still to be handed out.
    pub fn preserve(&mut self, Change { key, before, .. }: &Change) {
        if let Some((value, version)) = before
            && *version <= self.version
            && key.starts_with(&self.prefix)
            && *key > self.after
        {
            let entry = Entry { key: key.clone(), value: value.clone(), version: *version };
            self.bytes += weight(&entry);
            self.replaced.insert(key.clone(), entry);
        }
    }

    fn advance(&mut self, entries: &Entries) -> Option<Entry> {
        let first_replaced = self.replaced.keys().next();
        let unchanged = entries
            .under(&self.prefix, &self.after)
            .take_while(|entry| first_replaced.is_none_or(|first| entry.key < *first))
            .find(|entry| entry.version <= self.version);
        let entry = unchanged.or_else(|| {
            let (_, entry) = self.replaced.pop_first()?;
            self.bytes -= weight(&entry);
            Some(entry)
        })?;
        self.after = entry.key.clone();
        Some(entry)
    }
}

fn weight(entry: &Entry) -> usize {
    size_of::<(Key, Entry)>() + entry.key.len() + entry.value.len()
}

/// The scans that are open, and have not expired.
#[derive(Default)]
pub(crate) struct Scans {
    cursors: BTreeMap<u64, Cursor>,
    /// Counts openings and reads.
    clock: u64,
}

impl Scans {
    /// Returns the scan's id.
    pub fn open(&mut self, cursor: Cursor) -> u64 {
        self.clock += 1;
        self.cursors.insert(self.clock, Cursor { last_read: self.clock, ..cursor });
        self.clock
    }

    fn close(&mut self, id: u64) {
        self.cursors.remove(&id);
    }

    pub fn expire_all(&mut self) {
        self.cursors.clear();
    }

    /// `None` if the scan has expired.
    pub fn advance(&mut self, id: u64, entries: &Entries) -> Option<Option<Entry>> {
        let cursor = self.cursors.get_mut(&id)?;
        self.clock += 1;
        cursor.last_read = self.clock;
        Some(cursor.advance(entries))
    }

    pub fn preserve(&mut self, change: &Change) {
        self.cursors.values_mut().for_each(|cursor| cursor.preserve(change));
    }

    /// Expires scans until the rest are within [`SCAN_BYTES`].
    pub fn trim(&mut self) {
        while self.cursors.values().map(|cursor| cursor.bytes).sum::<usize>() > SCAN_BYTES {
            let holders = self.cursors.iter().filter(|(_, cursor)| cursor.bytes > 0);
            let Some((&idlest, _)) = holders.min_by_key(|(_, cursor)| cursor.last_read) else { return };
            self.close(idlest);
        }
    }
}
