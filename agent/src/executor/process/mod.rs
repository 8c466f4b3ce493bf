//! What the executor and its children do to themselves and to each other, as processes.

pub mod exit;
pub mod inherited;
pub mod setup_failure;
pub mod tree;
pub mod user;
