//! TLS for the HTTP client.
//!
//! Switches ship with a self-signed certificate that names no host and often calls itself an authority,
//! so that no chain can vouch for it. Such a certificate is trusted if it is itself in the user's CA file.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rocecheck_core::text::{decode, printable, read_bounded};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use rocecheck_devices::switch::host;
use rocecheck_devices::switch::{Access, MAX_REPLY};

/// The cause and the fix, if `error` comes from TLS.
pub(super) fn explain(error: &io::Error) -> Option<String> {
    let cause = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(cause) => match cause {
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "is for another host name"
            }
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => "has expired",
            _ => "is not signed by a trusted authority",
        },
        other => return Some(format!("TLS failed: {other}; check that its `url` names the port for https")),
    };
    Some(format!(
        "its certificate {cause}; name its authority's certificate, or its own, as `ca_file`, \
         or do without the check with `verify_tls = false`"
    ))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let name = printable(&path.display().to_string());
    let bytes =
        std::fs::File::open(path).and_then(|file| read_bounded(file, MAX_REPLY)).map_err(|error| {
            format!("cannot read `ca_file` {name}: {error}; check the path and its permissions")
        })?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(decode(&bytes).as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        format!("`ca_file` {name} holds no certificate; give it in PEM, with its BEGIN CERTIFICATE line")
    })
}

#[derive(Debug)]
struct Verifier {
    verifies: bool,
    /// The user's certificates, each of which may be the server's own.
    given: Vec<CertificateDer<'static>>,
    chains: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.verifies || self.given.iter().any(|given| given == own) {
            return Ok(ServerCertVerified::assertion());
        }
        self.chains
            .as_ref()
            .ok_or(CertificateError::UnknownIssuer)?
            .verify_server_cert(own, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed(|| verify_tls12_signature(message, own, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed(|| verify_tls13_signature(message, own, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// With the check off, a certificate too old to be parsed must do as well.
    fn signed(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.verifies { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

/// Wraps the connections to https URLs.
#[derive(Debug)]
pub(super) struct Tls(Arc<ClientConfig>);

impl Tls {
    pub fn new(access: &Access) -> Result<Self, String> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let given = access.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let mut roots = RootCertStore::empty();
        if given.is_empty() {
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        roots.add_parsable_certificates(given.iter().cloned());
        let verifier = Verifier {
            verifies: access.verify_tls,
            given,
            chains: WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok(),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.dangerous();
        Ok(Self(builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth().into()))
    }
}

impl<In: Transport> Connector<In> for Tls {
    type Out = Either<In, Encrypted>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        plain: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(plain)));
        }
        let name = ServerName::try_from(host(details.uri).to_owned()).map_err(io::Error::other)?;
        let mut connection = ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers =
            LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(Encrypted { stream: StreamOwned::new(connection, socket), buffers })))
    }
}

pub(super) struct Encrypted {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Encrypted")
    }
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, bytes: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..bytes])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let bytes = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(bytes);
        Ok(bytes > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
