//! Gets images from registries, once for all the tasks that want them, and keeps them within a budget.

mod archive;
mod cache;
mod download;
#[cfg(test)]
mod fuzz;
mod login;
mod manifest;
pub mod overlay;
mod pull;
mod registry;
mod session;
mod shelf;
mod throttle;
mod tls;
mod token;
mod transfer;
mod unpack;

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use crds::{Ending, ImageName};
use futures::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};
use protocol::link::Work;

use self::{login::Logins, manifest::Digest, session::Session, shelf::Shelf, throttle::Throttles};
pub use self::{
    manifest::{Image, short_id},
    shelf::Lease,
};
use crate::{
    failure::{Doing, Failure},
    launch,
};

pub type Held = (Arc<Image>, Arc<Lease>);

#[derive(Clone)]
pub struct Registries {
    /// Those that speak plain HTTP, as `HOST:PORT`.
    pub insecure: Vec<String>,
    pub timeout: Duration,
}

pub struct Images {
    shelf: Arc<Shelf>,
    registries: Registries,
    /// Made at the first pull, because reading the machine's certificates takes time and memory.
    http: OnceLock<reqwest::Client>,
    throttles: Arc<Throttles>,
    resolutions: Errands<Digest>,
    pulls: Errands<Held>,
}

impl Images {
    pub fn open(root: PathBuf, registries: Registries) -> io::Result<Self> {
        let (http, throttles, resolutions, pulls) = Default::default();
        Ok(Self { shelf: Shelf::open(root)?, registries, http, throttles, resolutions, pulls })
    }

    pub fn layers_dir(&self) -> PathBuf {
        self.shelf.layers()
    }

    /// For a container that an earlier agent process started.
    pub fn lease(&self, layers: Vec<String>) -> Arc<Lease> {
        self.shelf.lease(layers).into()
    }

    /// The digest that the run's image stands for now.
    pub async fn resolve(&self, work: &Work, image: &str) -> Result<String, Failure> {
        let session = self.session(work, image.parse().map_err(unnamed)?)?;
        let digest = self.resolutions.share(&work.id, resolve(self.shelf.clone(), session).boxed()).await;
        digest.map(|digest| digest.as_str().into()).map_err(about(image))
    }

    /// At once, if it is on disk.
    pub fn find(&self, image: &str, digest: &str) -> Option<Held> {
        let (image, lease) = self.shelf.find(&record_id(&image.parse().ok()?, digest))?;
        Some((image, lease.into()))
    }

    pub async fn pull(&self, work: &Work, image: &str, digest: &str) -> Result<Held, Failure> {
        let name = image.parse().map_err(unnamed)?;
        let (id, shelf) = (record_id(&name, digest), self.shelf.clone());
        let session = self.session(work, name)?;
        let digest = digest.to_owned().try_into().map_err(unnamed)?;
        tracing::debug!(image, "pulling");
        let pull = async move {
            pull::pull(&shelf, &session, &digest, &id).await.map(|(image, lease)| (image, lease.into()))
        };
        self.pulls.share(&work.id, pull.boxed()).await.map_err(about(image))
    }

    pub async fn keep_within(&self, budget: u64) -> Infallible {
        loop {
            self.evict(budget).await;
            self.shelf.released.notified().await;
        }
    }

    pub async fn evict(&self, budget: u64) {
        let shelf = self.shelf.clone();
        drop(tokio::task::spawn_blocking(move || shelf.evict(budget)).await);
    }

    fn session(&self, work: &Work, name: ImageName) -> Result<Session, Failure> {
        let unreadable = |problem| {
            let secret = work.template.image_pull_secret.as_deref().unwrap_or_default();
            Failure::invalid(format!(
                "Secret {secret} is not in the format of Docker's config.json: {problem}"
            ))
        };
        let mut logins = Logins::default();
        if let Some(reference) = work.template.pull_reference() {
            for (_, config) in launch::look_up(work, reference)? {
                logins = Logins::parse(&config.0).map_err(unreadable)?;
            }
        }
        let http = match self.http.get() {
            Some(http) => http.clone(),
            None => {
                let http = transfer::http_client().doing("load this machine's CA certificates")?;
                self.http.get_or_init(|| http).clone()
            }
        };
        Session::new(http, self.throttles.clone(), &self.registries, name, logins).map_err(unreadable)
    }
}

/// The registry has the last word on who may use an image. While it is down, what it said before stands for an
/// image that is named by its digest and is on disk.
async fn resolve(shelf: Arc<Shelf>, session: Session) -> Result<Digest, Failure> {
    let Session { name, requester, .. } = &session;
    let failure = match registry::resolve(&session).await {
        Ok(digest) => {
            shelf.set_granted(Some(&record_id(name, digest.as_str())), requester, true);
            return Ok(digest);
        }
        Err(failure) => failure,
    };
    match (failure.ending, &name.digest) {
        (Ending::ImageUnauthorized, _) => shelf.set_granted(None, requester, false),
        (Ending::ImageNotFound, Some(digest)) => {
            shelf.set_granted(Some(&record_id(name, digest)), requester, false)
        }
        (Ending::RegistryUnavailable, Some(digest)) => {
            let id = record_id(name, digest);
            let anonymous = session::requester(name, &[]);
            if shelf.is_granted(&id, requester) || shelf.is_granted(&id, &anonymous) {
                tracing::info!(image = %name, "using the image on disk, since {}", failure.message);
                return digest.clone().try_into().map_err(unnamed);
            }
        }
        _ => {}
    }
    Err(failure)
}

/// With the repository in it, having an image from one registry gives no access to it from another.
fn record_id(name: &ImageName, digest: &str) -> String {
    short_id(&format!("{}/{}@{digest}", name.registry, name.repository))
}

fn unnamed(problem: impl ToString) -> Failure {
    Failure::invalid(problem.to_string())
}

fn about(image: &str) -> impl Fn(Failure) -> Failure {
    move |failure| Failure::new(failure.ending, format!("image {image}: {}", failure.message))
}

type Errand<T> = BoxFuture<'static, Result<T, Failure>>;

/// What is under way for each run. An errand is dropped when no task waits for it any more.
struct Errands<T>(Mutex<HashMap<String, WeakShared<Errand<T>>>>);

impl<T> Default for Errands<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Errands<T> {
    fn share(&self, run: &str, errand: Errand<T>) -> impl Future<Output = Result<T, Failure>> + use<T> {
        let mut under_way = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        under_way.retain(|_, errand| errand.upgrade().is_some_and(|errand| errand.peek().is_none()));
        under_way.get(run).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let shared = errand.shared();
            under_way.extend(shared.downgrade().map(|weak| (run.to_owned(), weak)));
            shared
        })
    }
}
