//! What the agent makes of a server's answer to its hello. It does no I/O.

use std::{mem, time::Duration};

use protocol::link::{Down, Health, Hello, Up};

use super::conversation::Conversation;
use crate::reconcile::Reconciler;

/// Why a hello did not begin a conversation.
pub enum Rejection {
    /// The obstacle may yet go away by itself.
    ForNow(String),
    ForGood(String),
    OutOfTurn,
}

/// It lasts from one connection to the next.
#[derive(Default)]
pub struct Handshake {
    /// What the latest hello said.
    health: Health,
    /// The time since boot of the first refusal since the agent was last let in.
    refused_since: Option<Duration>,
}

impl Handshake {
    pub fn hello(&mut self, hello: Hello, reconciler: &Reconciler) -> Up {
        self.health.clone_from(&hello.health);
        Up::Hello(Hello { seen_version: reconciler.seen_version(), ..hello }.into())
    }

    pub fn hear(&mut self, answer: Down, since_boot: Duration) -> Result<Conversation, Rejection> {
        match answer {
            Down::Accepted { agent_timeout, paced } => {
                self.refused_since = None;
                Ok(Conversation::new(agent_timeout, paced, &mem::take(&mut self.health)))
            }
            Down::Refused { message, retry_for } => {
                let refused_for = since_boot.saturating_sub(*self.refused_since.get_or_insert(since_boot));
                Err(if refused_for >= retry_for {
                    Rejection::ForGood(message)
                } else {
                    Rejection::ForNow(message)
                })
            }
            _ => Err(Rejection::OutOfTurn),
        }
    }
}
