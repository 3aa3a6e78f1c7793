use swiftwater::prelude::*;
use swiftwater_tests::{Certificates, Folder, Process, adbc_driver};

use super::server::{CERTIFIED_NAME, MariaDb};
use crate::cli::swiftwater;
use crate::drivers::assert_fails;

const IS_ENCRYPTED: &str =
    "SELECT VARIABLE_VALUE <> '' AS yes FROM information_schema.SESSION_STATUS WHERE VARIABLE_NAME = 'Ssl_cipher'";

#[tokio::test]
async fn tls_checks_the_authority_and_the_name() {
    let (database, folder) = (MariaDb::new().await, Folder::new("authority"));
    let (place, all) = (database.place.with("query", IS_ENCRYPTED), "SELECT CAST(yes AS INT) FROM t");
    assert_eq!(place.rows(all).await, ["0"]);
    assert_eq!(place.with("sslMode", "REQUIRED").rows(all).await, ["1"]);
    assert_fails(place.with("sslMode", "VERIFY_IDENTITY").try_rows(all).await, "UnknownIssuer");

    let trusting = place.with("sslrootcert", database.authority.display());
    assert_fails(trusting.try_rows(all).await, "hostNameInCertificate");
    let named = trusting.with("hostNameInCertificate", CERTIFIED_NAME);
    assert_eq!(named.rows(all).await, ["1"]);
    let stranger = folder.write("stranger", Certificates::new(&[CERTIFIED_NAME]).authority);
    assert_fails(named.with("sslrootcert", stranger.display()).try_rows(all).await, "UnknownIssuer");
    assert_fails(named.with("sslMode", "REQUIRED").try_rows(all).await, "VERIFY_IDENTITY");
}

#[tokio::test]
async fn errors_name_their_cause_and_no_password() {
    let table = MariaDb::new().await.place.table("missing");
    assert_fails(table.try_rows("SELECT * FROM t").await, "doesn't exist");
    for (option, value, phrase) in [
        ("password", "hunter2", "Access denied"),
        ("host", "mysql://ann:hunter2@127.0.0.1", "option `host`"),
        ("url", "mysql://ann:hunter2@127.0.0.1", "set `host`"),
    ] {
        let error = table.with(option, value).try_rows("SELECT * FROM t").await.unwrap_err().to_string();
        assert!(error.contains(phrase) && !error.contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", MySql::new().login("ann", "hunter2")).contains("hunter2"));
}

#[tokio::test]
async fn a_pipeline_file_copies_from_one_driver_to_another() {
    let (mut database, folder) = (MariaDb::new().await, Folder::new("copy"));
    database.execute("CREATE TABLE a (id INT, name TEXT); INSERT INTO a VALUES (1, 'x'), (2, 'é')").await;
    let mysql: String = database.place.options.iter().map(|(name, value)| format!("{name} = {value:?}\n")).collect();
    let sqlite =
        format!("format = 'adbc'\ndriver = {:?}\noptions.uri = 'b.db'\ndbtable = 'b'", adbc_driver("sqlite").await);
    let job = format!("[jobs.copy]\nsql = 'SELECT * FROM a WHERE id > 1'\n{sqlite}");
    folder.write("copy.toml", format!("name = 'copy'\n[tables.a]\nformat = 'mysql'\ndbtable = 'a'\n{mysql}{job}"));
    folder.write("look.toml", format!("name = 'look'\n[tables.b]\n{sqlite}"));

    Process::run(&mut swiftwater(&folder, &["run", "copy.toml"])).await;
    let printed = Process::run(&mut swiftwater(&folder, &["sql", "look.toml", "SELECT * FROM b", "--json"])).await;
    assert_eq!(printed.trim(), r#"{"id":2,"name":"é"}"#);
}
