//! Kubeconfigs and the join file.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use protocol::{
    JoinFile, Secret,
    access::{Grant, KUBECONFIG_EXTENSION},
    write_private,
};
use serde_json::{Value, json};

use super::{
    credentials::{Credentials, Keyring, StartError},
    identity,
};
use crate::servers::Roster;

/// `join` and `kubeconfig` in the server's data directory.
pub struct Files {
    /// Locked while the files are written, so that older contents never land last.
    directory: Mutex<PathBuf>,
    /// How clients on this machine reach the server.
    local_address: String,
    keyring: Arc<Keyring>,
    roster: Arc<Roster>,
}

impl Files {
    pub fn new(
        directory: PathBuf,
        local_address: String,
        keyring: Arc<Keyring>,
        roster: Arc<Roster>,
    ) -> Self {
        Self { directory: Mutex::new(directory), local_address, keyring, roster }
    }

    /// Like [`Self::write`], but only logs a failure: the change that the files should show has been made.
    pub fn refresh(&self) {
        if let Err(error) = self.write() {
            tracing::error!("{error}; it is out of date until the server restarts");
        }
    }

    /// Leaves a current file alone, so that a server can start on a full disk.
    pub fn write(&self) -> Result<(), StartError> {
        let directory = self.directory.lock().unwrap_or_else(PoisonError::into_inner);
        let credentials = self.keyring.current();
        let join = self.join(&credentials);
        let kubeconfig = self.administrator(&self.local_address, &credentials);
        let kubeconfig = serde_saphyr::to_string(&kubeconfig).expect("JSON can be written as YAML");
        for (name, content) in [("join", format!("{:#}\n", json!(join))), ("kubeconfig", kubeconfig)] {
            let file = directory.join(name);
            if !fs::read(&file).is_ok_and(|found| found == content.as_bytes()) {
                write_private(&file, content.as_bytes()).map_err(|cause| StartError::File { file, cause })?;
            }
        }
        Ok(())
    }

    pub fn join(&self, credentials: &Credentials) -> JoinFile {
        JoinFile {
            servers: self.roster.addresses(),
            certificate_authority: credentials.certificate_authority.clone(),
            token: credentials.join_token.clone(),
        }
    }

    pub fn administrator(&self, address: &str, credentials: &Credentials) -> Value {
        self.kubeconfig(address, &identity::administrator(), &credentials.administrator_token)
    }

    pub fn kubeconfig(&self, address: &str, grant: &Grant, token: &Secret) -> Value {
        let mut context = json!({"cluster": "muster", "user": grant.name});
        if let Some(namespace) = &grant.namespace {
            context["namespace"] = json!(namespace);
        }
        let mut cluster = json!({
            "server": format!("https://{address}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.keyring.current().certificate_authority),
        });
        let servers: Vec<_> =
            self.roster.addresses().iter().map(|address| format!("https://{address}")).collect();
        if servers.len() > 1 {
            cluster["extensions"] =
                json!([{"name": KUBECONFIG_EXTENSION, "extension": {"servers": servers}}]);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "muster",
            "contexts": [{"name": "muster", "context": context}],
            "clusters": [{"name": "muster", "cluster": cluster}],
            "users": [{"name": grant.name, "user": {"token": token.expose()}}],
        })
    }
}
