//! Decides which registries' certificates to trust.

use std::{io, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

/// Trusts the machine's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
pub fn config() -> io::Result<ClientConfig> {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        if found.certs.is_empty() {
            return Err(io::Error::other(error.to_string()));
        }
        tracing::warn!("cannot load some CA certificates: {error}");
    }
    let builder = ClientConfig::builder_with_provider(protocol::crypto_provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let verifier = Arc::new(Verifier::trusting(found.certs));
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// What is wrong and how to mend it, for the errors that a registry's setup commonly causes.
pub fn explain(error: &Error) -> Option<String> {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    match error {
        Error::InvalidMessage(_) => {
            Some("the registry speaks no TLS; for plain HTTP the agent needs --insecure-registry".into())
        }
        // A signature is bad when a trusted authority merely has the same name as the real one.
        Error::InvalidCertificate(UnknownIssuer | BadSignature) => Some(
            "the registry's certificate is not trusted; add it or its authority to the machine's CA \
             certificates or to the agent's SSL_CERT_FILE, and restart the agent"
                .into(),
        ),
        Error::InvalidCertificate(problem @ (NotValidForName | NotValidForNameContext { .. })) => {
            Some(format!("the registry's certificate needs its host as a subjectAltName: {problem}"))
        }
        _ => None,
    }
}

/// The usual checks, but a certificate that is itself trusted may serve though it is marked as an authority.
/// `openssl req -x509` marks them so, and Go and OpenSSL accept them.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn trusting(trusted: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Self { trusted, roots, algorithms: protocol::crypto_provider().signature_verification_algorithms }
    }
}

/// webpki finds this only in a certificate whose dates it has accepted.
fn is_an_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms)
        {
            Err(error) if is_an_authority(&error) => {
                if !self.trusted.iter().any(|trusted| trusted.as_ref() == certificate.as_ref()) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
            }
            other => other?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authority(last_year: i32) -> CertificateDer<'static> {
        let mut params = rcgen::CertificateParams::new(["registry.test".to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().clone()
    }

    #[test]
    fn an_authority_serves_only_if_it_is_trusted_current_and_for_the_host() {
        let [current, expired, stranger] = [4000, 2000, 4000].map(authority);
        let verifier = Verifier::trusting(vec![current.clone(), expired.clone()]);
        let problem = |certificate, host: &'static str| {
            let host = host.try_into().unwrap();
            let error = verifier.verify_server_cert(certificate, &[], &host, &[], UnixTime::now()).err();
            error.map(|error| explain(&error).unwrap_or(error.to_string()))
        };
        assert_eq!(problem(&current, "registry.test"), None);
        assert!(problem(&current, "other.test").unwrap().contains("subjectAltName"));
        assert!(problem(&expired, "registry.test").unwrap().contains("expired"));
        assert!(problem(&stranger, "registry.test").unwrap().contains("SSL_CERT_FILE"));
    }
}
