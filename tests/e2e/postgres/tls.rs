//! libpq's `sslmode` values, and passwords.

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use swiftwater_tests::{Certificates, PostgresServer};

use super::*;

#[tokio::test]
async fn each_sslmode_checks_what_libpq_checks() {
    let server = PostgresServer::builder().tls_for(&["localhost"]).password("p@ss/w'rd").start().await;
    let job = Job::on(server.database().await, NUMBERS);
    let (right, wrong) =
        (server.ca_file(), job.storage.write("other.pem", Certificates::new(&["localhost"]).authority));
    for (mode, host, roots, refusal) in [
        ("disable", "localhost", None, Some("no encryption")),
        ("allow", "localhost", None, None),
        ("prefer", "localhost", None, None),
        ("require", "127.0.0.1", None, None),
        ("require", "localhost", Some(&wrong), Some("UnknownIssuer")),
        ("verify-ca", "127.0.0.1", Some(&right), None),
        ("verify-ca", "localhost", Some(&wrong), Some("UnknownIssuer")),
        ("verify-ca", "localhost", None, Some("needs a file in `sslrootcert`")),
        ("verify-full", "localhost", Some(&right), None),
        ("verify-full", "127.0.0.1", Some(&right), Some("not valid for name")),
        ("verify-full", "localhost", None, Some("UnknownIssuer")),
    ] {
        let roots = roots.map(|path| format!("&sslrootcert={}", path.display())).unwrap_or_default();
        let url = format!("{}?sslmode={mode}{roots}", job.database.url().replace("127.0.0.1", host));
        let checked = job.check(Postgres::url(url).table("t")).await;
        match refusal {
            Some(refusal) => assert_fails(checked, refusal),
            None => assert!(checked.is_ok(), "{mode}: {checked:?}"),
        }
    }

    let by_parts = || Postgres::host("localhost").port(server.port()).user("postgres").database(job.database.name());
    let error = job.check(by_parts().table("t").password("hunter2")).await.unwrap_err().to_string();
    assert!(error.contains("password authentication failed") && !error.contains("hunter2"), "{error}");
    job.push_ids(0..3);
    job.drain(by_parts().table("t").password("p@ss/w'rd")).await;
    job.assert_each_id_once(3).await;
}

#[tokio::test]
async fn a_server_without_tls_satisfies_only_the_modes_that_allow_it() {
    let job = Job::new(NUMBERS, "").await;
    for mode in ["allow", "prefer"] {
        job.check(job.sink().option("sslmode", mode)).await.unwrap();
    }
    assert_fails(job.check(job.sink().option("sslmode", "require")).await, "does not support TLS");
}

#[tokio::test]
async fn a_self_signed_server_can_be_trusted_and_is_shown_the_clients_certificate() {
    // What `openssl req -x509` makes: a certificate that is its own authority.
    let (key, mut own) = (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (folder, client) = (Folder::unprivileged("certificates"), Certificates::new(&["client"]));
    let file = |name, text| folder.write(name, text).display().to_string();
    let certificate = file("server.pem", own.self_signed(&key).unwrap().pem());
    let server = PostgresServer::builder()
        .setting("ssl", "on")
        .setting("ssl_cert_file", &certificate)
        .setting("ssl_key_file", file("server.key", key.serialize_pem()))
        .setting("ssl_ca_file", file("clients.pem", client.authority));
    let server = server.start().await;
    let job = Job::on(server.database().await, NUMBERS);
    let setup = "CREATE FUNCTION issuer() RETURNS text LANGUAGE sql AS 'SELECT issuer_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
        CREATE TABLE t (id bigint, n bigint, issuer text DEFAULT issuer())";
    job.database.execute(setup).await;

    job.push_ids(0..1);
    let sink = job.sink().option("sslmode", "verify-full").option("sslrootcert", certificate);
    job.drain(
        sink.option("sslcert", file("client.pem", client.certificate)).option("sslkey", file("client.key", client.key)),
    )
    .await;
    assert!(job.value("SELECT issuer FROM t").await.contains("test_authority"));
}

#[tokio::test]
async fn a_unix_socket_needs_no_tls() {
    let job = Job::new(NUMBERS, "").await;
    let folder = job.value("SHOW unix_socket_directories").await;
    job.check(job.sink().option("host", folder).option("sslmode", "require")).await.unwrap();
}
