//! Why an agent cannot start, or has to stop.

use std::{error, io, path::PathBuf};

use crate::contract::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another agent; stop that one, or choose another --data-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} has format {found}, and this release reads format {}; run a newer muster", .path.display(), FORMAT)]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("cannot use {}: {cause}", .path.display())]
    DataDir { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}; put a copy back, or delete it to join as a new agent, whose earlier tasks are Lost", .path.display())]
    DamagedIdentity { path: PathBuf, cause: serde_json::Error },
    #[error("cannot examine this machine: {0}")]
    Machine(io::Error),
    #[error("cannot use {}, which should be the file `join` from the server's data directory: {cause}", .path.display())]
    JoinFile { path: PathBuf, cause: Box<dyn error::Error + Send + Sync> },
    #[error("--allow-user names {0}, and this machine has no such user")]
    NoUser(String),
    #[error("the server refused this agent: {0}")]
    Refused(String),
}
