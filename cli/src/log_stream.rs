//! One Task's output as it arrives. If that breaks off, it goes on where it was, through any server.

use std::time::Duration;

use bytes::Bytes;
use crds::Task;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http::StatusCode;
use protocol::link::LOG_OFFSET_HEADER;
use tokio::time::{Instant, sleep};

use crate::{
    client::{Client, RequestError, Result},
    kinds::{Address, TASK},
};

/// Long enough for another server to lead, and for the agent to find it.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct LogStream<'a> {
    client: &'a Client,
    path: String,
    follow: bool,
    tail: Option<u64>,
    /// Where the next byte is in the task's output, if the server could say.
    offset: Option<u64>,
    has_read: bool,
    chunks: BoxStream<'static, Result<Bytes>>,
}

impl<'a> LogStream<'a> {
    pub async fn open(client: &'a Client, task: &Task, follow: bool, tail: Option<u64>) -> Result<Self> {
        let path = format!("{}/log", Address::of(&TASK, &task.metadata).path());
        let chunks = futures::stream::empty().boxed();
        let mut stream = Self { client, path, follow, tail, offset: None, has_read: false, chunks };
        stream.connect().await?;
        Ok(stream)
    }

    async fn connect(&mut self) -> Result<()> {
        let start =
            self.offset.map(|offset| ("offset", offset)).or(self.tail.map(|lines| ("tailLines", lines)));
        let start = start.map(|(name, number)| (name, number.to_string()));
        let start = start.iter().map(|(name, number)| (*name, &**number));
        let query: Vec<_> = start.chain(self.follow.then_some(("follow", "true"))).collect();
        let reply = self.client.open("text/plain", &self.path, &query).await?;
        self.offset =
            reply.headers.get(LOG_OFFSET_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
        self.chunks = reply.into_stream().boxed();
        Ok(())
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.chunks.try_next().await {
                Ok(chunk) => {
                    self.offset =
                        self.offset.map(|offset| offset + chunk.as_ref().map_or(0, Bytes::len) as u64);
                    self.has_read = true;
                    return Ok(chunk);
                }
                Err(_) if self.follow && (self.offset.is_some() || !self.has_read) => self.resume().await?,
                Err(error) => return Err(error),
            }
        }
    }

    async fn resume(&mut self) -> Result<()> {
        let may_pass = |error: &RequestError| {
            matches!(error, RequestError::Unreachable { .. }) || error.is(StatusCode::SERVICE_UNAVAILABLE)
        };
        let give_up = Instant::now() + RECONNECT_TIMEOUT;
        loop {
            sleep(RETRY_PAUSE).await;
            self.client.reconsider();
            match self.connect().await {
                Err(error) if may_pass(&error) && Instant::now() < give_up => {}
                outcome => return outcome,
            }
        }
    }
}
