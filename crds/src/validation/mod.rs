//! What every kind's rules are written with: names, paths to fields, and the problems that can be found.

mod findings;
mod names;
mod path;
mod problem;
pub mod shape;

pub use self::{
    findings::{Excuse, FieldError, Findings},
    names::NameRule,
    path::{FieldPath, Step},
    problem::Problem,
};

/// [`crate::Resource::MAX_BYTES`] for most kinds. A Job and its template must fit into one transaction.
pub const MAX_OBJECT_BYTES: usize = 512 * 1024;
