//! The cluster's certificate authority, and the two tokens that servers write into their files. They live
//! in the store, so they survive restarts and all servers share them.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use protocol::Secret;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use records::keys::CREDENTIALS;
use serde::{Deserialize, Serialize};
use store::{CommitError, Store, Txn, Version};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] CommitError),
    #[error("the stored credentials are unreadable")]
    Unreadable,
    #[error("cannot make the server's certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot write {}: {cause}", .file.display())]
    File { file: PathBuf, cause: io::Error },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// In PEM.
    pub certificate_authority: String,
    authority_key: Secret,
    pub administrator_token: Secret,
    pub join_token: Secret,
}

impl Credentials {
    fn generate() -> Result<Self, rcgen::Error> {
        let key = new_key()?;
        Ok(Self {
            certificate_authority: authority().self_signed(&key)?.pem(),
            authority_key: key.serialize_pem().as_str().into(),
            administrator_token: Secret::generate(),
            join_token: Secret::generate(),
        })
    }

    pub fn issuer(&self) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
        Ok(Issuer::new(authority(), KeyPair::from_pem(self.authority_key.expose())?))
    }
}

/// rcgen would choose P-384, for which ring has no fast code. The key exchange is no stronger than P-256 anyway.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// These parameters cannot change: stored authorities were made from them, and certificates name their issuer
/// by them.
fn authority() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Muster cluster authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

/// The credentials in force. A rotation or a restore changes them.
pub struct Keyring {
    store: Store,
    decoded: Mutex<(Arc<Credentials>, Version)>,
}

impl Keyring {
    pub async fn load_or_create(store: &Store) -> Result<Self, StartError> {
        if store.get(CREDENTIALS).is_none() {
            let mut txn = Txn::default();
            let new = records::encode(&Credentials::generate()?);
            txn.check(CREDENTIALS.into(), None).put(CREDENTIALS.into(), new);
            match store.commit(txn).await {
                Ok(_) | Err(CommitError::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let entry = store.get(CREDENTIALS).ok_or(StartError::Unreadable)?;
        let stored = records::decode(CREDENTIALS, &entry.value).ok_or(StartError::Unreadable)?;
        Ok(Self { store: store.clone(), decoded: Mutex::new((Arc::new(stored), entry.version)) })
    }

    pub fn current(&self) -> Arc<Credentials> {
        self.versioned().0
    }

    pub fn versioned(&self) -> (Arc<Credentials>, Version) {
        let mut decoded = self.decoded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = self.store.get(CREDENTIALS).filter(|entry| entry.version != decoded.1)
            && let Some(stored) = records::decode(CREDENTIALS, &entry.value)
        {
            *decoded = (Arc::new(stored), entry.version);
        }
        decoded.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_authority_is_on_the_fast_curve() {
        let credentials = Credentials::generate().unwrap();
        assert_eq!(credentials.issuer().unwrap().key().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    }
}
