//! libpq's `sslmode` values, on rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use swiftwater_engine::{Error, Result};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Default)]
pub struct TlsOptions {
    pub mode: Option<String>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl TlsOptions {
    pub fn take(mut take: impl FnMut(&'static str) -> Option<String>) -> Self {
        Self { mode: take("sslmode"), roots: take("sslrootcert"), certificate: take("sslcert"), key: take("sslkey") }
    }

    pub fn disabled() -> Self {
        Self { mode: Some("disable".to_owned()), ..Self::default() }
    }
}

pub struct Tls {
    pub connector: MakeRustlsConnect,
    pub mode: SslMode,
    /// What to try if the server turns `mode` away.
    pub fallback: Option<SslMode>,
}

impl Tls {
    pub fn new(options: TlsOptions) -> Result<Self> {
        let root_file = options.roots.as_deref().filter(|roots| *roots != "system");
        let wants_system_roots = options.roots.is_some() && root_file.is_none();
        let name = options.mode.as_deref().unwrap_or(if wants_system_roots { "verify-full" } else { "prefer" });
        let wrong_mode = |why: &str| Err(Error::invalid(format!("`sslmode` `{name}` {why}")).for_option("sslmode"));
        let (mode, fallback) = match name {
            "disable" => (SslMode::Disable, None),
            "allow" => (SslMode::Disable, Some(SslMode::Require)),
            "prefer" => (SslMode::Prefer, Some(SslMode::Disable)),
            "require" | "verify-ca" | "verify-full" => (SslMode::Require, None),
            _ => {
                return wrong_mode("is not one of `disable`, `allow`, `prefer`, `require`, `verify-ca`, `verify-full`");
            }
        };
        let roots = match (name, root_file) {
            ("disable", _) => None,
            (_, Some(path)) => Some(read_certificates("sslrootcert", path)?),
            ("verify-full", None) => Some(rustls_native_certs::load_native_certs().certs),
            // Anyone can get a certificate from a public authority, so only the name would prove anything.
            _ if name == "verify-ca" || wants_system_roots => {
                return wrong_mode("needs a file in `sslrootcert`; the system's roots go only with `verify-full`");
            }
            _ => None,
        };
        let config = client_config(roots.map(Trust::new), name == "verify-full", &options)?;
        Ok(Self { connector: MakeRustlsConnect::new(config), mode, fallback })
    }
}

fn client_config(trust: Option<Trust>, checks_name: bool, options: &TlsOptions) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and is the provider that we build")]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier { trust, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::internal)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (&options.certificate, &options.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(path)) => {
            // The parser's own message could quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(&read("sslkey", path)?)
                .map_err(|_| unusable("sslkey", path, "it holds no unencrypted key in PEM"))?;
            let chain = read_certificates("sslcert", certificate)?;
            builder.with_client_auth_cert(chain, key).map_err(|cause| unusable("sslkey", path, cause))?
        }
        _ => return Err(Error::invalid("`sslcert` and `sslkey` go together")),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

fn read_certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(option, path)?).collect();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| unusable(option, path, "it holds no certificate in PEM"))
}

fn read(option: &str, path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| {
        // A key that was given in place of its path, as PEM or in base64, must not be shown.
        if path.contains("-----") || path.len() > 255 {
            return Error::invalid(format!("option `{option}` takes a file's path, not its contents"))
                .for_option(option);
        }
        unusable(option, path, cause)
    })
}

fn unusable(option: &str, path: &str, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("option `{option}`: cannot use {path}: {cause}")).for_option(option)
}

#[derive(Debug)]
struct Trust {
    authorities: RootCertStore,
    /// The same certificates. A self-signed server presents one of them, which rustls would not take as a chain.
    certificates: Vec<CertificateDer<'static>>,
}

impl Trust {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Self { authorities, certificates }
    }
}

/// Checks as much as the mode asks for: nothing, the chain, or the chain and the name.
#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trust { authorities, certificates }) = &self.trust {
            let parsed = ParsedCertificate::try_from(presented)?;
            if !certificates.iter().any(|trusted| trusted.as_ref() == presented.as_ref()) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    authorities,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
