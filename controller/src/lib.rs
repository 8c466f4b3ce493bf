//! The planner, and the loop that feeds it and commits its plans.
//!
//! Everything but [`Controller`] is synchronous and does no I/O: a [`State`] is given the store's
//! changes and the time, and returns a [`Plan`].

mod amounts;
mod claims;
mod clearing;
mod driver;
mod explain;
mod fit;
mod plan;
mod preview;
mod quota;
mod retry;
mod sketch;
mod state;
mod support;
mod suspicion;

pub use driver::{Controller, Stopped};
pub use plan::{Limits, Plan};
pub use preview::preview;
pub use state::{Clock, State};
