//! Takes a request to a repository through redirects, challenges and rate limits.
//!
//! Credentials and tokens are kept by origin, and go only to the origin that they are for.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use crds::{Ending, ImageName};
use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{ACCEPT, RANGE},
};

use super::{
    login::{Login, Logins, Unreadable},
    throttle::Throttles,
    token::{Challenge, MAX_REDIRECTS, Outcome, authorized, redirect},
    transfer::{Deadline, unavailable},
};
use crate::{
    contract::failure::Failure,
    images::manifest::{MEDIA_TYPES, short_id},
};

/// How often a request is made while the registry answers with `Retry-After`.
const MAX_TRIES: usize = 3;

#[derive(Clone)]
pub struct Registries {
    /// Those that speak plain HTTP, as `HOST:PORT`.
    pub insecure: Vec<String>,
    pub timeout: Duration,
}

pub struct RepositoryClient {
    http: Client,
    throttles: Arc<Throttles>,
    pub name: ImageName,
    pub timeout: Duration,
    /// Stands for the repository and the credentials together.
    pub requester: String,
    is_insecure: bool,
    /// The credentials for the image's own registry.
    logins: Vec<Login>,
    all_logins: Logins,
    /// What each origin last accepted.
    accepted: Mutex<HashMap<String, Login>>,
}

/// An id for a repository and credentials together. It can be stored, since the credentials cannot be read back
/// from it.
pub fn requester(name: &ImageName, logins: &[Login]) -> String {
    short_id(&serde_json::json!([name.registry, name.repository, logins]).to_string())
}

impl RepositoryClient {
    pub fn new(
        http: Client,
        throttles: Arc<Throttles>,
        registries: &Registries,
        name: ImageName,
        all_logins: Logins,
    ) -> Result<Self, Unreadable> {
        let logins = all_logins.matching(&name.registry, &name.repository)?;
        Ok(Self {
            http,
            throttles,
            timeout: registries.timeout,
            requester: requester(&name, &logins),
            is_insecure: registries.insecure.contains(&name.registry),
            name,
            logins,
            all_logins,
            accepted: Mutex::default(),
        })
    }

    /// Asks for what is at `path` beneath the repository, from an offset on. The answer can have any status.
    pub async fn request(&self, method: Method, path: &str, offset: u64) -> Result<Response, Failure> {
        let mut tries = 0;
        loop {
            self.await_throttle().await?;
            let response = self.follow(&method, self.url(path)?, offset).await?;
            tries += 1;
            if !self.throttles.note(&self.requester, response.status(), response.headers())
                || tries == MAX_TRIES
            {
                return Ok(response);
            }
        }
    }

    /// Passes a successful answer on, and turns any other into the ending that its status stands for.
    pub fn successful(&self, response: Response) -> Result<Response, Failure> {
        let status = response.status();
        let (ending, meaning) = match status {
            _ if status.is_success() => return Ok(response),
            _ if is_refusal(status) => (Ending::ImageUnauthorized, self.who_was_refused(response.url())),
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST => {
                (Ending::ImageNotFound, format!(" for {}", self.name))
            }
            _ => (Ending::RegistryUnavailable, String::new()),
        };
        Err(Failure::new(ending, format!("the registry answered {status}{meaning}")))
    }

    fn who_was_refused(&self, url: &Url) -> String {
        let place = if self.is_registry(url) { String::new() } else { format!(" at {}", host_of(url)) };
        match self.logins_for(url).first() {
            Some(Login::Password { user, .. }) => format!("{place} to user {user:?}"),
            Some(_) => format!("{place} to the token in the imagePullSecret"),
            None => format!("{place}, so it does not exist or needs an imagePullSecret for this registry"),
        }
    }

    /// A long wait ends the attempt, so that the task's status shows it and its room is free meanwhile.
    async fn await_throttle(&self) -> Result<(), Failure> {
        match self.throttles.remaining(&self.requester) {
            Some((status, wait)) if wait > self.timeout => {
                let wait = crds::Duration::from(Duration::from_secs(wait.as_secs() + 1));
                return Err(unavailable(format!(
                    "the registry answered {status}, and asks to wait for {wait}"
                )));
            }
            Some((_, wait)) => tokio::time::sleep(wait).await,
            None => {}
        }
        Ok(())
    }

    async fn follow(&self, method: &Method, mut url: Url, offset: u64) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_authenticated(method, &url, offset).await?;
            match redirect(&response) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(unavailable("the registry redirects without end"))
    }

    /// A token can expire in the middle of a pull, so any request may have to get a new one.
    async fn send_authenticated(&self, method: &Method, url: &Url, offset: u64) -> Result<Response, Failure> {
        let origin = url.origin().ascii_serialization();
        let known = self.accepted.lock().unwrap_or_else(PoisonError::into_inner).get(&origin).cloned();
        let mut response = self.send(method, url, offset, known.as_ref()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let challenge = Challenge::find(response.headers(), &self.name.repository, self.is_insecure)?;
        let mut logins: Vec<_> = self.logins_for(url).into_iter().map(Some).collect();
        if logins.is_empty() {
            logins.push(None);
        }
        for login in logins {
            let offered = match (login, &challenge) {
                (Some(login @ Login::BearerToken(_)), _) | (Some(login @ Login::Password { .. }), None) => {
                    login
                }
                (_, None) => continue,
                (login, Some(challenge)) => {
                    match challenge.answer(&self.http, login.as_ref(), self.timeout).await? {
                        Outcome::Token(token) => Login::BearerToken(token),
                        Outcome::Refused => continue,
                        Outcome::Failed(response) => return Ok(response),
                    }
                }
            };
            response = self.send(method, url, offset, Some(&offered)).await?;
            if !is_refusal(response.status()) {
                self.accepted.lock().unwrap_or_else(PoisonError::into_inner).insert(origin, offered);
                break;
            }
        }
        Ok(response)
    }

    async fn send(
        &self,
        method: &Method,
        url: &Url,
        offset: u64,
        login: Option<&Login>,
    ) -> Result<Response, Failure> {
        let mut request = self.http.request(method.clone(), url.clone()).header(ACCEPT, MEDIA_TYPES);
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        Deadline::after(self.timeout).send(authorized(request, login)).await
    }

    /// Another host gets only what the Secret has for that host.
    fn logins_for(&self, url: &Url) -> Vec<Login> {
        if self.is_registry(url) {
            self.logins.clone()
        } else if self.is_insecure || url.scheme() == "https" {
            self.all_logins.matching(&host_of(url), &self.name.repository).unwrap_or_default()
        } else {
            Vec::new()
        }
    }

    fn is_registry(&self, url: &Url) -> bool {
        self.url("").is_ok_and(|own| own.origin() == url.origin())
    }

    fn url(&self, path: &str) -> Result<Url, Failure> {
        let ImageName { registry, repository, .. } = &self.name;
        let host = if registry == ImageName::DOCKER_HUB { "registry-1.docker.io" } else { registry };
        let scheme = if self.is_insecure { "http" } else { "https" };
        Url::parse(&format!("{scheme}://{host}/v2/{repository}/{path}"))
            .map_err(|error| Failure::invalid(format!("{registry} is no address of a registry: {error}")))
    }
}

fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// `HOST[:PORT]`, as in an image's name.
fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.into(), |port| format!("{host}:{port}"))
}
