//! Greets the leading server, and dials again whenever the connection breaks.

mod conversation;
mod outbox;
mod servers;
mod shelf;
mod wire;

use std::{convert::Infallible, error, time::Duration};

use protocol::link::{Down, Hello, Up};
use tokio::time::{Instant, timeout};

pub use self::servers::Servers;
use self::{
    conversation::{Conversation, HEARTBEATS_PER_TIMEOUT},
    servers::DIAL_TIMEOUT,
    wire::Wire,
};
use crate::{error::Error, worker::Worker};

/// A connection that breaks sooner counts as a refusal, so the pauses between attempts keep growing.
const SHORTEST_GOOD_CONNECTION: Duration = Duration::from_secs(2);

/// Whatever broke a connection is only logged, and then the agent dials again.
pub type Broken = Box<dyn error::Error + Send + Sync>;

pub async fn keep_connected(
    mut servers: Servers,
    hello: &Hello,
    mut worker: Worker,
) -> Result<Infallible, Error> {
    let mut health = worker.monitor.health.subscribe();
    let mut refused_since = None;
    loop {
        let (server, socket) = servers.find_leader().await;
        let mut wire = Wire::new(socket);
        let hello = Hello {
            health: health.borrow_and_update().clone(),
            seen_version: worker.seen_version(),
            ..hello.clone()
        };
        let greeting = timeout(DIAL_TIMEOUT, greet(&mut wire, &hello)).await;
        let complaint = match greeting.unwrap_or_else(|_| Err("no answer".into())) {
            Ok(Down::Welcome { agent_timeout, paced }) => {
                tracing::info!(server, agent = hello.name, "joined");
                servers.pause_at_most(agent_timeout / HEARTBEATS_PER_TIMEOUT);
                refused_since = None;
                let joined_at = Instant::now();
                let conversation = Conversation::new(wire, agent_timeout, paced, &mut worker, &mut servers);
                let Err(cause) = conversation.run(&mut health).await;
                if joined_at.elapsed() >= SHORTEST_GOOD_CONNECTION {
                    servers.start_afresh();
                }
                format!("lost the connection to {server}: {cause}")
            }
            Ok(Down::Refused { message, retry_for }) => {
                if refused_since.get_or_insert_with(Instant::now).elapsed() >= retry_for {
                    return Err(Error::Refused(message));
                }
                format!("{server} refuses this agent: {message}")
            }
            Ok(_) => format!("{server} did not answer the hello"),
            Err(cause) => format!("cannot join {server}: {cause}"),
        };
        servers.complain(&server, complaint);
    }
}

async fn greet(wire: &mut Wire, hello: &Hello) -> Result<Down, Broken> {
    wire.send(&Up::Hello(hello.clone().into())).await?;
    loop {
        if let Some(answer) = wire.receive().await? {
            return Ok(answer);
        }
    }
}
