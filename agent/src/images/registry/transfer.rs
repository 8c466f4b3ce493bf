//! Single requests and their bodies, which have to keep moving.

use std::{error::Error, io, time::Duration};

use bytes::Bytes;
use crds::Ending;
use reqwest::{Client, RequestBuilder, Response, redirect::Policy};
use tokio::time::{Instant, timeout_at};

use super::tls;
use crate::{contract::failure::Failure, linux::errno::is_exhausted};

/// For manifests, configurations and tokens.
const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// A download that gains less than this within the timeout is too slow ever to finish.
const LEAST_PROGRESS_BYTES: usize = 64 << 10;

/// The client follows no redirects by itself, because it would take credentials along.
pub fn http_client() -> io::Result<Client> {
    let builder = Client::builder().user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")));
    builder
        .redirect(Policy::none())
        .tls_backend_preconfigured(tls::config()?)
        .build()
        .map_err(io::Error::other)
}

pub fn unavailable(message: impl Into<String>) -> Failure {
    Failure::new(Ending::RegistryUnavailable, message)
}

pub fn too_much(expected: u64) -> Failure {
    unavailable(format!("the registry sent more than the {expected} bytes that were expected"))
}

/// The time by which a transfer has to have made progress.
pub struct Deadline {
    timeout: Duration,
    at: Instant,
    gained: usize,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { timeout, at: Instant::now() + timeout, gained: 0 }
    }

    pub fn has_passed(&self) -> bool {
        self.at <= Instant::now()
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        self.wait_for(request.send()).await
    }

    pub async fn chunk(&mut self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        let chunk = self.wait_for(response.chunk()).await?;
        self.gained += chunk.as_ref().map_or(0, Bytes::len);
        if self.gained >= LEAST_PROGRESS_BYTES {
            *self = Self::after(self.timeout);
        }
        Ok(chunk)
    }

    pub async fn document(mut self, mut response: Response) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            if bytes.len() + chunk.len() > MAX_DOCUMENT_BYTES {
                return Err(too_much(MAX_DOCUMENT_BYTES as u64));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    async fn wait_for<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        let too_slow = |_| {
            unavailable(format!("the registry made no progress for {}", crds::Duration::from(self.timeout)))
        };
        timeout_at(self.at, step).await.map_err(too_slow)?.map_err(broken)
    }
}

/// The message has only the innermost cause, since a URL can hold a signature.
fn broken(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |it| beneath(*it)).last().unwrap_or(&error);
    if let Some(cause) = cause.downcast_ref().filter(|cause| is_exhausted(cause)) {
        return Failure::machine("connect to the registry", cause);
    }
    let advice = cause.downcast_ref().and_then(tls::explain);
    unavailable(advice.unwrap_or_else(|| format!("the registry cannot be reached: {cause}")))
}

/// An `io::Error` skips the error that it wraps when it is asked for its source.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map_or(error.source(), |inner| Some(inner))
}
