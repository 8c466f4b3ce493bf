//! What can go wrong.

use std::path::PathBuf;

use crate::{FORMAT, Key, Txn, Version};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommitError {
    #[error("something that the write relied on has changed")]
    Conflict,
    #[error(
        "a transaction may have {} checks, {} writes and {} bytes, or less if etcd's --max-txn-ops or \
         --max-request-bytes is below its default",
        Txn::MAX_CHECKS,
        Txn::MAX_WRITES,
        Txn::MAX_BYTES
    )]
    TooLarge,
    #[error("a transaction writes {0} twice")]
    WrittenTwice(Key),
    /// The write may have landed, or may yet.
    #[error("the store did not confirm the write: {0}")]
    Unconfirmed(String),
    /// etcd can say this of the write that filled it, although that one has landed.
    #[error("the store is full: {0}")]
    Full(String),
    /// The write was not even sent.
    #[error("the store takes no writes: {0}")]
    Unavailable(String),
    #[error("the store is closed")]
    Closed,
}

/// The changes since this version are not kept, so the reader has to start from a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("version {0} is not in the kept history")]
pub struct Expired(pub Version);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is in use by another server; stop that one, or choose another --data-dir", .0.display())]
    InUse(PathBuf),
    #[error("the stored data has format {0}, and this release reads format {FORMAT}; run a newer muster")]
    NewerFormat(u32),
    #[error(
        "{} {damage}; put a good copy in its place, or move the data directory away, start the server \
         and run `muster restore` with a backup",
        .file.display()
    )]
    Damaged { file: PathBuf, damage: Damage },
    #[error("cannot open {}: {cause}", .file.display())]
    File { file: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot use etcd: {0}")]
    Etcd(String),
}

/// Why a file cannot be all that a server stored.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("is missing, though its write-ahead log is there")]
    Missing,
    #[error("is empty")]
    Empty,
    #[error("is cut short")]
    CutShort,
    #[error("holds no store, as when it was copied from a running server")]
    Blank,
    #[error("is damaged: {0}")]
    Corrupt(String),
}

#[derive(Debug, thiserror::Error)]
#[error("the latest writes are only in {file}-wal, so keep that with {file}: {cause}")]
pub struct CloseError {
    pub(crate) file: PathBuf,
    pub(crate) cause: rusqlite::Error,
}
