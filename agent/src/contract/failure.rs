//! Why a task did not start, and who is to blame.

use std::io;

use crds::Ending;
use protocol::link::End;
use serde::{Deserialize, Serialize};

use super::journal;
use crate::linux::errno::{brief, is_disk_fault, is_exhausted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub ending: Ending,
    pub message: String,
}

impl Failure {
    pub fn new(ending: Ending, message: impl Into<String>) -> Self {
        Self { ending, message: message.into() }
    }

    /// The task cannot start as written.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Ending::InvalidTask, message)
    }

    /// The machine could not do something that has to work for any task.
    pub fn machine(what: &str, error: &io::Error) -> Self {
        let ending = if is_disk_fault(error) { Ending::DiskFailure } else { Ending::RuntimeError };
        Self::new(ending, format!("cannot {what}: {}", brief(error)))
    }

    /// Something that depends on the task or its image went wrong, so the error decides who is to blame.
    pub fn of_either(what: &str, error: &io::Error) -> Self {
        let failure = Self::machine(what, error);
        if is_exhausted(error) || is_disk_fault(error) { failure } else { Self::invalid(failure.message) }
    }
}

impl From<Failure> for End {
    fn from(Failure { ending, message }: Failure) -> Self {
        journal::ended(ending, message)
    }
}

/// Names what was being done, as in `.doing("mount /proc")`.
pub trait Doing<T> {
    /// See [`Failure::machine`].
    fn doing(self, what: &str) -> Result<T, Failure>;
    /// See [`Failure::of_either`].
    fn doing_as_asked(self, what: &str) -> Result<T, Failure>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T, Failure> {
        self.map_err(|error| Failure::machine(what, &error.into()))
    }

    fn doing_as_asked(self, what: &str) -> Result<T, Failure> {
        self.map_err(|error| Failure::of_either(what, &error.into()))
    }
}
