//! The connection to etcd. It stays with one member for as long as that one answers.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use etcd_client::{Certificate, Client, ConnectOptions, Error, GetResponse, Identity, TlsOptions};
use futures::future::select_all;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{REQUEST_TIMEOUT, RETRY_PAUSE, encoding::HEAD};
use crate::OpenError;

/// How long the chosen member has before the others are asked too.
const HEAD_START: Duration = Duration::from_secs(1);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct EtcdConfig {
    pub urls: Vec<String>,
    /// The file of the authority that signed the members' certificates.
    pub authority: Option<PathBuf>,
    /// The files of this client's certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl EtcdConfig {
    pub fn at(url: &str) -> Self {
        Self { urls: vec![url.into()], ..Self::default() }
    }

    /// The files are read for each connection, so renewed certificates need no restart.
    pub(super) async fn connect(&self, url: &str) -> Result<Client, String> {
        let read =
            |file: &Path| fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
        let mut options = ConnectOptions::new()
            .with_connect_timeout(REQUEST_TIMEOUT)
            .with_keep_alive(Duration::from_secs(10), REQUEST_TIMEOUT)
            .with_require_leader(true);
        if let Some(authority) = &self.authority {
            let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)?));
            if let Some((certificate, key)) = &self.identity {
                tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
            }
            options = options.with_tls(tls);
        } else if url.starts_with("https://") {
            return Err(
                "an https URL needs the authority that signed etcd's certificates; give --etcd-ca".into()
            );
        }
        Client::connect([url], Some(options)).await.map_err(|error| describe(&error))
    }
}

pub struct Members {
    pub config: EtcdConfig,
    chosen: watch::Sender<Client>,
}

impl Members {
    /// This checks the settings, and does not yet talk to etcd.
    pub async fn new(config: EtcdConfig) -> Result<Self, OpenError> {
        let mut first = None;
        for url in &config.urls {
            let client =
                config.connect(url).await.map_err(|cause| OpenError::Etcd(format!("{url}: {cause}")))?;
            first.get_or_insert(client);
        }
        let chosen = watch::Sender::new(first.ok_or(OpenError::Etcd("no URL is given".into()))?);
        Ok(Self { config, chosen })
    }

    pub fn client(&self) -> Client {
        self.chosen.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Client> {
        self.chosen.subscribe()
    }

    /// Reads the head through a quorum, and chooses the member that could.
    pub async fn head(&self) -> Result<GetResponse, String> {
        let urls = &self.config.urls;
        let has_failed = Notify::new();
        let causes = Mutex::new(vec!["no answer".to_owned(); urls.len()]);
        let chosen = async { self.client().get(HEAD, None).await.inspect_err(|_| has_failed.notify_one()) };
        let insist = async |index: usize| loop {
            match self.try_member(&urls[index]).await {
                Ok(found) => break found,
                Err(cause) => causes.lock().unwrap_or_else(PoisonError::into_inner)[index] = cause,
            }
            sleep(RETRY_PAUSE).await;
        };
        let any = async {
            drop(timeout(HEAD_START, has_failed.notified()).await);
            let ((client, head), index, _) = select_all((0..urls.len()).map(|it| Box::pin(insist(it)))).await;
            tracing::debug!(url = urls[index], "chose a member of etcd");
            self.chosen.send_replace(client);
            head
        };
        tokio::select! {
            biased;
            Ok(head) = chosen => Ok(head),
            head = any => Ok(head),
            () = sleep(REQUEST_TIMEOUT) => {
                let causes = causes.lock().unwrap_or_else(PoisonError::into_inner);
                let each: Vec<_> = urls.iter().zip(&*causes).map(|(url, cause)| format!("{url}: {cause}")).collect();
                Err(format!("etcd has no quorum, or cannot be reached ({})", each.join("; ")))
            }
        }
    }

    async fn try_member(&self, url: &str) -> Result<(Client, GetResponse), String> {
        let mut client = self.config.connect(url).await?;
        let head = timeout(ATTEMPT_TIMEOUT, client.get(HEAD, None)).await.map_err(|_| "no answer")?;
        Ok((client, head.map_err(|error| describe(&error))?))
    }
}

/// The innermost cause. Those around it say no more than "transport error".
pub fn describe(error: &Error) -> String {
    let mut cause: &dyn std::error::Error = match error {
        Error::GRpcStatus(status) if std::error::Error::source(status).is_none() => {
            return status.message().into();
        }
        Error::GRpcStatus(status) => status,
        Error::TransportError(error) => error,
        other => other,
    };
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
