//! From an address to a connection that is ready for a query, with the TLS and the passwords of the sink.

use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use swiftwater_engine::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

use super::{Socket, Wire, broken, garbled};
use crate::postgres::fields::Fields;
use crate::postgres::server::{Failure, Tls};

/// What the server may ask for.
const ACCEPTED: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;

/// Takes the first of the hosts that is a primary.
pub async fn connect(config: &Config, tls: &Tls, deadline: Duration) -> Result<Wire> {
    let mut last_error = Error::internal("no host is named");
    for host in 0..config.get_hosts().len() {
        let attempt = async {
            match (log_in(config, host, tls, tls.mode).await, tls.fallback) {
                (Err(first), Some(fallback)) if first.kind() == ErrorKind::External => {
                    log_in(config, host, tls, fallback).await.map_err(|_| first)
                }
                (outcome, _) => outcome,
            }
        };
        match tokio::time::timeout(deadline, attempt).await {
            Ok(Ok(wire)) => return Ok(wire),
            Ok(Err(error)) => last_error = error,
            Err(_) => last_error = Failure::timed_out(deadline).error,
        }
    }
    Err(last_error)
}

async fn log_in(config: &Config, host: usize, tls: &Tls, mode: SslMode) -> Result<Wire> {
    let mut wire = Wire::new(dial(config, host, tls, mode).await?);
    let user = config.get_user().map(str::to_owned).or_else(|| std::env::var("USER").ok());
    let user = user.ok_or_else(|| Error::invalid("no user is named").with_help("put one in the URL, or set PGUSER"))?;
    let parameters = [
        ("user", Some(&*user)),
        ("database", config.get_dbname()),
        ("options", config.get_options()),
        ("application_name", config.get_application_name()),
        ("client_encoding", Some("UTF8")),
        ("replication", Some("database")),
    ];
    let parameters: Vec<_> = parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    wire.outbox.send(|out| frontend::startup_message(parameters, out)).await?;
    authenticate(&mut wire, config, &user).await?;
    while wire.inbox.receive().await?.0 != b'Z' {}
    if wire.query("SELECT pg_is_in_recovery()").await? != ["f"] {
        return Err(Error::unavailable("the server is a standby, and changes are read from the primary"));
    }
    Ok(wire)
}

async fn dial(config: &Config, index: usize, tls: &Tls, mode: SslMode) -> Result<Socket> {
    let port = config.get_ports().get(index).or(config.get_ports().first()).copied().unwrap_or(5432);
    let host = match &config.get_hosts()[index] {
        Host::Tcp(host) => host,
        Host::Unix(folder) => {
            let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await.map_err(broken)?;
            return Ok(Box::new(socket));
        }
    };
    let address = config.get_hostaddrs().get(index).map_or_else(|| host.clone(), ToString::to_string);
    let mut socket = TcpStream::connect((address, port)).await.map_err(broken)?;
    socket.set_nodelay(true).map_err(broken)?;
    if mode == SslMode::Disable {
        return Ok(Box::new(socket));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await.map_err(broken)?;
    match socket.read_u8().await.map_err(broken)? {
        b'S' => {}
        _ if mode == SslMode::Prefer => return Ok(Box::new(socket)),
        _ => return Err(Error::external("the server does not offer TLS")),
    }
    let handshake = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls.connector.clone(), host);
    let socket = handshake.map_err(Error::invalid)?.connect(socket).await.map_err(broken)?;
    Ok(Box::new(socket))
}

async fn authenticate(wire: &mut Wire, config: &Config, user: &str) -> Result<()> {
    if config.get_channel_binding() == ChannelBinding::Require {
        return Err(Error::invalid("a replication connection cannot use `channel_binding=require`")
            .with_help("remove it; `sslmode=verify-full` also proves who the server is"));
    }
    let password = || config.get_password().ok_or_else(|| Error::invalid("the server asks for a password"));
    let (method, details) = challenge(wire).await?;
    let answer = match method {
        ACCEPTED => return Ok(()),
        CLEARTEXT => password()?.to_vec(),
        MD5 => md5_hash(user.as_bytes(), password()?, details.try_into().map_err(|_| garbled())?).into_bytes(),
        SASL => return scram(wire, ScramSha256::new(password()?, sasl::ChannelBinding::unsupported())).await,
        _ => return Err(Error::external("the server asks for a kind of login that is not supported")),
    };
    wire.outbox.send(|out| frontend::password_message(&answer, out)).await
}

async fn scram(wire: &mut Wire, mut exchange: ScramSha256) -> Result<()> {
    let unproven = |cause| Error::external(format!("the server did not prove that it knows the password: {cause}"));
    wire.outbox.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out)).await?;
    exchange.update(&challenge(wire).await?.1).map_err(unproven)?;
    wire.outbox.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
    exchange.finish(&challenge(wire).await?.1).map_err(unproven)
}

async fn challenge(wire: &mut Wire) -> Result<(u32, Vec<u8>)> {
    let (tag, body) = wire.inbox.receive().await?;
    let mut body = Fields(body);
    Ok((body.u32().filter(|_| tag == b'R').ok_or_else(garbled)?, body.0.to_vec()))
}
