//! TLS, on rustls. A server's certificate is always checked.

use std::{io, path::Path, sync::Arc};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};

use super::url::TlsFiles;
use crate::error::{Error, Result, bail, error};

pub(super) struct Tls(Arc<ClientConfig>);

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::io(format_args!("cannot read {path:?}"), &cause))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| error!(Format, "{path:?} is not a PEM file of certificates"))
}

impl Tls {
    pub fn new(files: &TlsFiles) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &files.authorities {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|cause| error!(Internal, "cannot set up TLS: {cause}"))?
            .with_root_certificates(roots);
        let config = match (&files.certificate, &files.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => bail!(Invalid, "url has ssl_keyfile but no ssl_certfile"),
            (Some(certificate), key) => {
                let path = key.as_ref().unwrap_or(certificate);
                let key = PrivateKeyDer::from_pem_slice(&read(path)?)
                    .map_err(|_| error!(Format, "{path:?} holds no unencrypted PEM private key"))?;
                (builder.with_client_auth_cert(certificates(certificate)?, key))
                    .map_err(|cause| error!(Format, "cannot use the key in {path:?}: {cause}"))?
            }
        };
        Ok(Self(Arc::new(config)))
    }

    /// A session whose first use makes the handshake.
    pub fn session(&self, host: &str) -> Result<ClientConnection> {
        let name = ServerName::try_from(host.to_owned());
        let unnamed = |_| {
            error!(
                Invalid,
                "the host {host:?} cannot be named in a certificate"
            )
        };
        ClientConnection::new(self.0.clone(), name.map_err(unnamed)?)
            .map_err(|cause| error!(Internal, "cannot set up TLS: {cause}"))
    }
}

/// Whether one side would not accept the other's certificate.
pub(super) fn is_distrust(cause: &io::Error) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    let cause = cause.get_ref().and_then(|inner| inner.downcast_ref());
    matches!(cause, Some(InvalidCertificate(_) | AlertReceived(_)))
}
