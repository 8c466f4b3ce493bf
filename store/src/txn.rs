//! Transactions, as plain values.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;

use crate::CommitError;

pub type Key = Arc<str>;
pub type Version = u64;

/// Holds if the key is at this version or, with `None`, absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub key: Key,
    pub version: Option<Version>,
}

/// Sets the key or, with `None`, deletes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub key: Key,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Txn {
    checks: Vec<Check>,
    writes: Vec<Write>,
    bytes: usize,
}

impl Txn {
    // What stock etcd takes in one request. The embedded store has the same limits, so that whatever
    // works on one works on the other.
    pub const MAX_CHECKS: usize = 64;
    pub const MAX_WRITES: usize = 2048;
    pub const MAX_BYTES: usize = 1400 * 1024;

    /// Allows for the key prefix and the framing that etcd adds to each operation.
    const OVERHEAD_BYTES: usize = 48;

    pub fn check(&mut self, key: Key, version: Option<Version>) -> &mut Self {
        self.bytes += key.len() + Self::OVERHEAD_BYTES;
        self.checks.push(Check { key, version });
        self
    }

    pub fn put(&mut self, key: Key, value: Bytes) -> &mut Self {
        self.bytes += key.len() + value.len() + Self::OVERHEAD_BYTES;
        self.writes.push(Write { key, value: Some(value) });
        self
    }

    pub fn delete(&mut self, key: Key) -> &mut Self {
        self.bytes += key.len() + Self::OVERHEAD_BYTES;
        self.writes.push(Write { key, value: None });
        self
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    pub fn writes(&self) -> &[Write] {
        &self.writes
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn check_limits(&self) -> Result<(), CommitError> {
        if self.checks.len() > Self::MAX_CHECKS
            || self.writes.len() > Self::MAX_WRITES
            || self.bytes > Self::MAX_BYTES
        {
            return Err(CommitError::TooLarge);
        }
        let mut written = HashSet::with_capacity(self.writes.len());
        match self.writes.iter().find(|write| !written.insert(&write.key)) {
            Some(write) => Err(CommitError::WrittenTwice(write.key.clone())),
            None => Ok(()),
        }
    }
}

/// The receipt for a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Committed {
    pub first: Version,
}

impl Committed {
    /// The version that the put at this position among the writes was given.
    pub fn version_of(self, position: usize) -> Version {
        self.first + position as Version
    }
}

/// The least that versions jump by when everything is replaced.
pub const JUMP: Version = 1 << 32;

/// All that a store holds.
pub type Contents = BTreeMap<Key, Bytes>;
