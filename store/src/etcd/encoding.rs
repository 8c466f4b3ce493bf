//! How keys, values and versions are written in etcd.
//!
//! One etcd revision holds many changes, and each needs a version of its own. A version is therefore
//! the revision followed by twelve bits of position, and each value starts with its position in hex.

use std::fmt;

use bytes::Bytes;
use etcd_client::KeyValue;

use crate::{Entry, FORMAT, Key, OpenError, Version};

pub const PREFIX: &str = "/muster/";
/// Holds the [`Era`]. Every request depends on it, so a server cannot write into one that is over.
pub const ERA: &str = "/muster/era";
/// Every request ends by writing here. That gives each request, even one whose checks all fail, a
/// revision that the writer can wait for its own watch to reach.
pub const HEAD: &str = "/muster/head";
/// Its revision names the era that is being prepared.
pub const NEXT_ERA: &str = "/muster/next-era";
/// The entries of all eras.
pub const DATA: &str = "/muster/data/";

const POSITION_BITS: u32 = 12;
const POSITION_DIGITS: usize = 3;
pub const POSITIONS: usize = 1 << POSITION_BITS;

/// What lies between two replacements of everything. Each era has keys of its own, so the next can be
/// written bit by bit and take over with one write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era {
    id: i64,
    /// Added to etcd's revisions, which cannot be made to jump.
    shift: i64,
}

impl Era {
    /// One whose versions, from this revision on, are above `floor`.
    pub fn starting(revision: i64, floor: Version) -> Self {
        Self { id: revision, shift: ((floor >> POSITION_BITS).cast_signed() + 1 - revision).max(0) }
    }

    pub fn parse(stored: &[u8]) -> Result<Self, OpenError> {
        let text = String::from_utf8_lossy(stored);
        let mut words = text.split(' ');
        if let Some(format) = words.next().and_then(|word| word.parse().ok()).filter(|it| *it > FORMAT) {
            return Err(OpenError::NewerFormat(format));
        }
        match words.map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(id), Ok(shift)] => Ok(Self { id, shift }),
            _ => Err(OpenError::Etcd(format!("{ERA} holds something that Muster did not write"))),
        }
    }

    pub fn version(self, revision: i64, position: usize) -> Version {
        (revision + self.shift).cast_unsigned() << POSITION_BITS | position as Version
    }

    /// For a version of an earlier era, a revision that no key has.
    pub fn revision(self, version: Version) -> i64 {
        Some((version >> POSITION_BITS).cast_signed() - self.shift).filter(|it| *it > self.id).unwrap_or(-1)
    }

    pub fn prefix(self) -> String {
        format!("{DATA}{}/", self.id)
    }

    /// `None` for a key that is not an entry's, or is of another era.
    pub fn key_of(self, pair: &KeyValue) -> Option<Key> {
        let (id, key) = pair.key_str().ok()?.strip_prefix(DATA)?.split_once('/')?;
        (id.parse() == Ok(self.id)).then(|| key.into())
    }

    pub fn version_of(self, pair: &KeyValue) -> Option<Version> {
        let position = str::from_utf8(pair.value().get(..POSITION_DIGITS)?).ok()?;
        Some(self.version(pair.mod_revision(), usize::from_str_radix(position, 16).ok()?))
    }

    /// A value that has lost its position is damaged, but its entry exists.
    pub fn entry_of(self, pair: &KeyValue) -> Option<Entry> {
        let (version, value) = match self.version_of(pair) {
            Some(version) => (version, &pair.value()[POSITION_DIGITS..]),
            None => (self.version(pair.mod_revision(), 0), pair.value()),
        };
        Some(Entry { key: self.key_of(pair)?, value: Bytes::copy_from_slice(value), version })
    }
}

/// As it is stored.
impl fmt::Display for Era {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FORMAT} {} {}", self.id, self.shift)
    }
}

pub fn value(position: usize, value: &[u8]) -> Vec<u8> {
    [format!("{position:0POSITION_DIGITS$x}").as_bytes(), value].concat()
}

/// The first key after all that have a prefix which ends in a slash.
pub fn end_of(prefix: &str) -> String {
    format!("{}0", prefix.trim_end_matches('/'))
}
