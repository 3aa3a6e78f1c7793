//! A real MariaDB, with TLS on offer.

use std::path::{Path, PathBuf};
use std::process::Command;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row};
use swiftwater_tests::{Certificates, Folder, Process, find_program, free_port, unique, unprivileged};
use tokio::sync::OnceCell;

use crate::drivers::Place;

pub const PASSWORD: &str = "dummy p@ss/'word";
/// The only name in the certificate.
pub const CERTIFIED_NAME: &str = "localhost";

struct Server {
    port: u16,
    authority: PathBuf,
    _process: Process,
    _folder: Folder,
}

/// A database of its own on the shared server.
pub struct MariaDb {
    pub place: Place,
    pub authority: &'static Path,
    admin: Conn,
}

impl MariaDb {
    pub async fn new() -> Self {
        static SERVER: OnceCell<Server> = OnceCell::const_new();
        let (Server { port, authority, .. }, name) = (SERVER.get_or_init(start).await, unique("test"));
        let place = Place::new("mysql").with("host", "127.0.0.1").with("port", port).with("database", &name);
        let place = place.with("user", "ann").with("password", PASSWORD);
        let mut database = Self { place, authority, admin: connect(*port).await.unwrap() };
        database.execute(&format!("CREATE DATABASE {name}; USE {name}; SET NAMES utf8mb4")).await;
        database
    }

    pub async fn execute(&mut self, sql: &str) {
        self.admin.query_drop(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// As the server spells them, such as `7|seven|NULL`.
    pub async fn rows(&mut self, sql: &str) -> Vec<String> {
        let cell = |value| mysql_async::from_value::<Option<String>>(value).unwrap_or_else(|| "NULL".to_owned());
        let line = |row: Row| row.unwrap().into_iter().map(cell).collect::<Vec<_>>().join("|");
        self.admin.query_map(sql, line).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }
}

async fn connect(port: u16) -> mysql_async::Result<Conn> {
    let options = OptsBuilder::default().ip_or_hostname("127.0.0.1").tcp_port(port).prefer_socket(false);
    Conn::new(options.user(Some("ann")).pass(Some(PASSWORD))).await
}

/// Its defaults are the awkward ones: Latin-1, a zone other than UTC, and no strict mode.
async fn start() -> Server {
    let (folder, port) = (Folder::unprivileged("mariadb"), free_port());
    let program = |name| {
        let remedy = "The tests need MariaDB: `apt install mariadb-server-core mariadb-client-core`.";
        let mut command = Command::new(find_program(name, &[Path::new("/usr/sbin")], remedy));
        unprivileged(&mut command).arg("--no-defaults").arg(format!("--datadir={}/data", folder.path().display()));
        command.args(["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"]);
        command
    };
    Process::run(program("mariadb-install-db").arg("--skip-test-db")).await;
    let certificates = Certificates::new(&[CERTIFIED_NAME]);
    let grant = format!("GRANT ALL ON *.* TO ann@'127.0.0.1' IDENTIFIED BY '{}';\n", PASSWORD.replace('\'', "''"));
    let mut command = program("mariadbd");
    for (name, contents) in
        [("ssl-cert", certificates.certificate), ("ssl-key", certificates.key), ("init-file", grant)]
    {
        command.arg(format!("--{name}={}", folder.write(name, contents).display()));
    }
    command.args(["--bind-address=127.0.0.1", &format!("--port={port}"), "--socket=socket"]);
    command.args([
        "--character-set-server=latin1",
        "--default-time-zone=+05:30",
        "--sql-mode=",
        "--max-allowed-packet=4M",
    ]);
    let mut process = Process::spawn(&mut command);
    process.wait_until("MariaDB to answer", async |_| connect(port).await.is_ok()).await;
    Server { port, authority: folder.write("authority", certificates.authority), _process: process, _folder: folder }
}
