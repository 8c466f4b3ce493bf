//! The join file, which names the servers and holds what it takes to be let in.

use std::{error, fs, path::PathBuf};

use protocol::JoinFile;

use crate::error::Error;

/// Where an agent learns how to join.
#[derive(Clone)]
pub struct Join {
    pub file: PathBuf,
    /// The address of a server in the same process. The one in the file need not work from here.
    pub local_server: Option<String>,
}

impl Join {
    pub fn read(&self) -> Result<JoinFile, Error> {
        let read = || -> Result<JoinFile, Box<dyn error::Error + Send + Sync>> {
            let join: JoinFile = serde_json::from_slice(&fs::read(&self.file)?)?;
            protocol::client_tls(&join.certificate_authority)?;
            if join.servers.is_empty() { Err("it lists no servers".into()) } else { Ok(join) }
        };
        let mut join = read().map_err(|cause| Error::JoinFile { path: self.file.clone(), cause })?;
        join.servers.splice(..0, self.local_server.clone());
        Ok(join)
    }
}
