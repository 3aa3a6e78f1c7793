//! HTTPS, through the binary, since the authorities come from the environment.

use std::sync::Arc;

use swiftwater_tests::{Certificates, Folder, Process};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;
use crate::cli::{assert_has, failure, swiftwater};

/// The URL at which `server` answers over TLS, with a certificate for `host`, and that certificate's authority.
async fn behind_tls(server: &MockServer, host: &str) -> (String, String) {
    let Certificates { authority, certificate, key } = Certificates::new(&[host]);
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and is the provider that we build")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let (listener, inner) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), *server.address());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(inner).await?).await
            });
        }
    });
    (url, authority)
}

#[tokio::test]
async fn a_token_goes_only_to_a_certified_host_and_never_leaves_tls() {
    let (server, folder) = (serving(ok(numbered([4242]))).await, Folder::new("https"));
    let read = |url: &str, authority: &str| {
        let table = format!("format = 'http'\nurl = '{url}'\nbearer_token = 'dummy'\nfollowOtherHosts = true");
        folder.write("web.toml", format!("name = 'web'\n[tables.t]\n{table}"));
        let mut command = swiftwater(&folder, &["sql", "web.toml", "SELECT n FROM t"]);
        command.env("SSL_CERT_FILE", folder.write("authority.pem", authority));
        command
    };
    let (url, authority) = behind_tls(&server, "127.0.0.1").await;
    let (misnamed, other_authority) = behind_tls(&server, "service.invalid").await;
    assert_has(&failure(&mut read(&url, &other_authority)).await, "UnknownIssuer");
    assert_has(&failure(&mut read(&misnamed, &other_authority)).await, "service.invalid");
    assert!(requests(&server).await.is_empty());

    assert_has(&Process::run(&mut read(&url, &authority)).await, "4242");
    Mock::given(path("/old")).respond_with(redirect(302, &server.uri())).mount(&server).await;
    assert_has(&failure(&mut read(&format!("{url}/old"), &authority)).await, "that would leave TLS");
}
