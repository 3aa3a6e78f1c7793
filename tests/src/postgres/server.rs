//! A new cluster in a temporary folder.

use std::path::PathBuf;
use std::process::Command;

use tokio_postgres::{Client, Config, NoTls};

use super::database::{Database, open};
use super::programs::{fetched, program};
use crate::wait::blocking;
use crate::{Certificates, Folder, Process, Signal, free_port, unique};

/// The superuser, which is the only role until a test creates more.
pub(super) const USER: &str = "postgres";

/// Describes a [`PostgresServer`].
#[derive(Default)]
pub struct PostgresBuilder {
    settings: Vec<String>,
    certificates: Option<Certificates>,
    password: Option<String>,
    major: Option<u32>,
}

impl PostgresBuilder {
    /// A line of `postgresql.conf`. The last value given for a name wins.
    pub fn setting(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.settings.push(format!("--{name}={value}"));
        self
    }

    /// Demands TLS of every TCP connection, with a certificate for `localhost` and `127.0.0.1`.
    pub fn tls(self) -> Self {
        self.tls_for(Certificates::LOOPBACK)
    }

    /// Demands TLS, with a certificate for these hosts only.
    pub fn tls_for(self, hosts: &[&str]) -> Self {
        Self { certificates: Some(Certificates::new(hosts)), ..self }
    }

    /// Demands a password (SCRAM) of every role over TCP, and gives this one to `postgres`.
    pub fn password(self, password: &str) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Runs this major version from conda-forge, and not the one that is installed.
    pub fn version(self, major: u32) -> Self {
        Self { major: Some(major), ..self }
    }

    pub async fn start(mut self) -> PostgresServer {
        let programs = blocking(move || self.major.map(fetched)).await;
        let (folder, port) = (Folder::unprivileged("pg"), free_port());
        let data = folder.path().join("data");
        let mut initdb = program("initdb", programs.as_deref());
        initdb.args(["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username", USER]).arg(&data);
        Process::run(&mut initdb).await;

        let transport = if self.certificates.is_some() { "hostssl" } else { "host" };
        let method = if self.password.is_some() { "scram-sha-256" } else { "trust" };
        let rules = format!("local all all trust\n{transport} all all 127.0.0.1/32 {method}\n");
        if let Some(Certificates { authority, certificate, key }) = self.certificates.take() {
            folder.write("ca.pem", authority);
            self = self
                .setting("ssl", "on")
                .setting("ssl_cert_file", folder.write("server.pem", certificate).display())
                .setting("ssl_key_file", folder.write("server.key", key).display());
        }
        let Self { settings, password, .. } = self
            .setting("data_directory", data.display())
            .setting("config_file", data.join("postgresql.conf").display())
            .setting("ident_file", data.join("pg_ident.conf").display())
            .setting("hba_file", folder.write("hba.conf", rules).display())
            .setting("unix_socket_directories", folder.path().display())
            .setting("listen_addresses", "127.0.0.1")
            .setting("port", port);

        let mut server = PostgresServer { process: None, port, settings, password, programs, folder };
        server.restart().await;
        if let Some(password) = &server.password {
            let statement = format!("ALTER ROLE {USER} PASSWORD '{}'", password.replace('\'', "''"));
            server.client().await.batch_execute(&statement).await.expect("set the password");
        }
        server
    }
}

/// A running PostgreSQL.
///
/// The test's own clients come in by a Unix socket, where neither TLS nor a password is asked for.
pub struct PostgresServer {
    process: Option<Process>,
    port: u16,
    settings: Vec<String>,
    password: Option<String>,
    programs: Option<PathBuf>,
    folder: Folder,
}

impl PostgresServer {
    pub fn builder() -> PostgresBuilder {
        // Without fsync a commit still survives the death of the server, though not of the machine.
        PostgresBuilder::default().setting("fsync", "off").setting("max_connections", 200).setting("timezone", "UTC")
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Crashes the server. Its data and port are kept for [`restart`](Self::restart).
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Shuts the server down if it is running, as an administrator would, starts it, and waits until it serves.
    pub async fn restart(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.stop(Signal::SIGINT).await;
        }
        let mut process = Process::spawn_ended_by(self.program("postgres").args(&self.settings), Signal::SIGQUIT);
        let socket = self.socket("postgres");
        process.wait_until("PostgreSQL to start", async move |_| socket.connect(NoTls).await.is_ok()).await;
        self.process = Some(process);
    }

    /// Creates an empty database for one test.
    pub async fn database(&self) -> Database {
        let name = unique("test");
        self.client().await.batch_execute(&format!("CREATE DATABASE {name}")).await.expect("create a database");
        self.existing(&name)
    }

    /// The URL of the `postgres` database.
    pub fn url(&self) -> String {
        self.existing("postgres").url()
    }

    /// A superuser's connection to the `postgres` database.
    pub async fn client(&self) -> Client {
        open(&self.socket("postgres")).await
    }

    /// One of the programs that come with this server, such as `psql`.
    pub fn program(&self, name: &str) -> Command {
        program(name, self.programs.as_deref())
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The PEM file of the authority that signed the server's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::stderr).unwrap_or_default()
    }

    fn existing(&self, name: &str) -> Database {
        Database { name: name.into(), port: self.port, password: self.password.clone(), socket: self.socket(name) }
    }

    fn socket(&self, database: &str) -> Config {
        let mut config = Config::new();
        config.host_path(self.folder.path()).port(self.port).user(USER).dbname(database);
        config
    }
}
