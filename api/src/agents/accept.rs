//! Takes an agent's connection, and lets the agent in or refuses it.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{State, WebSocketUpgrade},
    response::{IntoResponse, Response},
};
use protocol::link::{self, Down, Hello, Up};
use tokio::time::timeout;

use super::{
    context::Context,
    join, session,
    wire::{self, Ended, Received, Sink, Source},
};
use crate::{access::Identity, error::ApiError, servers::Leadership};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has just started is usually about to lead.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(1);

/// Only the leader takes agents.
pub async fn accept(
    State(context): State<Arc<Context>>,
    Extension(identity): Extension<Identity>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let mut term = context.election.subscribe();
    drop(timeout(ELECTION_TIMEOUT, term.wait_for(|leadership| *leadership != Leadership::Vacant)).await);
    if *term.borrow_and_update() != Leadership::Leading {
        let servers = [(link::SERVERS_HEADER, context.roster.addresses().join(","))];
        return (servers, ApiError::Unavailable("this server does not lead".into())).into_response();
    }
    // The default buffer would cost more than a gigabyte for ten thousand agents.
    let upgrade = upgrade
        .read_buffer_size(4096)
        .max_message_size(link::MAX_UP_BYTES)
        .max_frame_size(link::MAX_UP_BYTES);
    upgrade.on_upgrade(async move |socket| {
        let (mut sink, mut source) = wire::split(socket);
        match greet(&context, &identity, &mut sink, &mut source).await {
            Ok(Some(hello)) => session::run(&context, &hello, term, sink, source).await,
            Ok(None) => {}
            Err(ended) => tracing::debug!("an agent did not join: {ended}"),
        }
    })
}

/// `None` if the agent was refused.
async fn greet(
    context: &Context,
    identity: &Identity,
    sink: &mut Sink,
    source: &mut Source,
) -> Result<Option<Box<Hello>>, Ended> {
    let Received::Message(Up::Hello(hello)) = source.receive(HELLO_TIMEOUT).await? else {
        return Err(Ended::OutOfTurn);
    };
    let (message, retry_for) = match join::register(context, identity, &hello).await {
        Ok(()) => {
            sink.send(&Down::Accepted { agent_timeout: context.agent_timeout, paced: hello.is_paced() })
                .await?;
            return Ok(Some(hello));
        }
        Err(ApiError::AlreadyExists(_, name)) => (
            format!("another agent named {name} is running; stop it, or choose another --name"),
            2 * context.agent_timeout,
        ),
        Err(error @ ApiError::Unavailable(_)) => (error.to_string(), Duration::MAX),
        Err(error) => (error.to_string(), Duration::ZERO),
    };
    tracing::debug!("refused an agent: {message}");
    sink.send(&Down::Refused { message, retry_for }).await?;
    Ok(None)
}
