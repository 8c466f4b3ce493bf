//! The agents' connections: assignments go down, and reports and logs come up.

mod assignments;
pub mod briefing;
mod context;
mod gangs;
pub mod heartbeats;
pub mod hub;
mod images;
mod index;
mod inputs;
pub mod join;
mod questions;
pub mod reports;
mod session;
mod welcome;
mod wire;

pub use self::{context::Context, hub::Hub, welcome::accept};
