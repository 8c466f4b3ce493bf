//! Muster's HTTPS server: the Kubernetes protocol, the agents' connections, logs and metrics.

mod access;
mod agents;
mod backup;
mod collector;
mod dashboard;
mod discovery;
mod error;
mod events;
mod fields;
mod kinds;
mod listener;
mod log_level;
mod logs;
mod metrics;
mod namespaces;
mod object_limits;
mod objects;
mod openapi;
mod plan;
mod routes;
mod servers;
mod unreadable;
mod why;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use protocol::{Presence, explanation::Inquiry};
use store::Store;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};

pub use crate::{access::StartError, dashboard::dashboard, servers::Displaced};
use crate::{
    access::{Files, Keyring},
    agents::Hub,
    metrics::{Held, Metrics},
    servers::{Election, Roster},
    unreadable::Inspector,
};

/// The decisions about agents that need no socket, clock or runtime, which the simulation drives.
pub mod decisions {
    pub use crate::{
        agents::{
            briefing::{Briefing, Outgoing},
            heartbeats::{is_registered, may_renew},
            hub::{Attachment, Hub},
            join::registration,
            reports::{Reporter, recording},
        },
        backup::lose_live_tasks,
    };
}

pub struct Config {
    pub store: Store,
    /// Where `kubeconfig` and `join` are written.
    pub data_dir: PathBuf,
    /// As `HOST:PORT`: how other machines reach this server, and how its own kubeconfig does.
    pub address: String,
    pub local_address: String,
    /// The host names and addresses that its certificate has.
    pub names: Vec<String>,
    pub certificate_lifetime: Duration,
    pub agent_timeout: Duration,
    /// Where agents' heartbeats go, and where questions for `muster why` do.
    pub presence: Arc<Presence>,
    pub inquiries: mpsc::Sender<Inquiry>,
}

/// What every request can reach.
struct App {
    store: Store,
    keyring: Arc<Keyring>,
    tokens_changed: watch::Sender<()>,
    files: Files,
    roster: Roster,
    election: Election,
    hub: Hub,
    metrics: Arc<Metrics>,
    inspector: Arc<Inspector>,
    agent_timeout: Duration,
    presence: Arc<Presence>,
    inquiries: mpsc::Sender<Inquiry>,
}

#[derive(Clone)]
pub struct Server {
    app: Arc<App>,
    tls: rustls::ServerConfig,
}

impl Server {
    /// Writes `kubeconfig` and `join`. On a new store, it creates the credentials and the default namespace.
    pub async fn new(config: Config) -> Result<Self, StartError> {
        let Config { store, address, agent_timeout, presence, inquiries, .. } = config;
        let keyring = Arc::new(Keyring::load_or_create(&store).await?);
        let tls = access::server_tls(keyring.clone(), config.names, config.certificate_lifetime)?;
        namespaces::ensure_default(&store).await?;
        let metrics = Arc::new(Metrics::new(&store));
        let app = Arc::new(App {
            keyring,
            tokens_changed: watch::Sender::default(),
            inspector: Arc::new(Inspector::new(store.clone())),
            files: Files::new(config.data_dir, config.local_address),
            roster: Roster::new(store.clone(), address.clone()),
            election: Election::new(store.clone(), address),
            hub: Hub::new(store.clone(), metrics.clone()),
            store,
            metrics,
            agent_timeout,
            presence,
            inquiries,
        });
        app.files.write(&app)?;
        Ok(Self { app, tls })
    }

    pub async fn serve(self, listener: TcpListener) -> Result<Infallible, Displaced> {
        let app = &self.app;
        Ok(tokio::select! {
            never = listener::serve(listener, self.tls, routes::router(app.clone())) => never,
            never = app.hub.follow() => never,
            never = access::follow(app) => never,
            displaced = app.roster.keep() => displaced?,
            never = app.metrics.time_placements(&app.store) => never,
            never = app.inspector.follow() => never,
            never = collector::run(&app.store) => never,
            never = object_limits::publish(&app.store) => never,
            never = events::run(&app.store, app.store.version()) => never,
        })
    }

    /// Waits until this server leads, and then runs `work` for as long as it does.
    pub async fn lead<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.app.election.win().await;
        self.app.metrics.terms.inc();
        let _leading = Held::new(&self.app.metrics.leader);
        let outcome = tokio::select! {
            outcome = work => Some(outcome),
            () = self.app.election.hold(&self.app.roster) => None,
        };
        self.report_set_aside(0);
        outcome
    }

    /// For `/metrics`: how many objects this server's controller cannot plan.
    pub fn report_set_aside(&self, objects: usize) {
        self.app.metrics.set_aside.set(objects.try_into().unwrap_or(i64::MAX));
    }

    /// For a clean stop, once nothing calls [`Self::lead`] any more.
    pub async fn resign(&self) {
        self.app.election.resign().await;
    }
}
