//! One connection, on which every call has a deadline.
//!
//! Behind a pooler in transaction mode the server's session changes between transactions. Settings are then made in
//! each transaction, and statements stay unnamed: a name could be another client's statement, for another table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use super::failure::{Attempt, Failure, Remedy};
use super::statement::{Encoded, Outcome, Statement, StatementCall};
use super::tls::Tls;
use crate::net::is_tls_refusal;

/// A pooler cannot pass on a login's `application_name`. It has to `SET` it, and the setting's source shows that.
const GREETING: &str = "
    SELECT (SELECT source = 'client' AND setting = $1 FROM pg_settings WHERE name = 'application_name'),
           (SELECT source <> 'client' AND setting = 'off' FROM pg_settings WHERE name = 'synchronous_commit'),
           pg_backend_pid(), (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())";

/// The server process of a direct connection.
#[derive(Clone, Copy)]
pub struct Backend {
    pid: i32,
    started: SystemTime,
}

pub struct Connection {
    client: Client,
    timeout: Duration,
    /// Unknown behind a pooler.
    pub(super) backend: Option<Backend>,
    begin: String,
    in_transaction: AtomicBool,
    prepared: Mutex<Vec<(Arc<Statement>, tokio_postgres::Statement)>>,
    /// Dropping this ends the task that drives the socket, even if the server never answers.
    _hang_up: oneshot::Sender<()>,
}

impl Connection {
    pub(super) async fn open(config: &Config, tls: &Tls, deadline: Duration, pooled: bool) -> Attempt<Self> {
        let (client, hang_up) = within(deadline, log_in(config, tls)).await?;
        let name = config.get_application_name();
        let greeting = within(deadline, client.query_typed_one(GREETING, &[(&name, Type::TEXT)])).await?;
        let direct = !pooled && greeting.try_get::<_, Option<bool>>(0)? == Some(true);
        let (pid, started) = (greeting.try_get(2)?, greeting.try_get::<_, Option<SystemTime>>(3)?);
        let backend = started.filter(|_| direct).map(|started| Backend { pid, started });

        // The server gives up soon after we do, so that a client that has vanished leaves no locks behind.
        let limit = deadline.as_millis() + 1000;
        let mut settings = vec![format!("statement_timeout = {limit}")];
        settings.push(format!("idle_in_transaction_session_timeout = {limit}"));
        if greeting.try_get(1)? {
            // A checkpoint must not pass rows that a crash of the server can still lose.
            settings.push("synchronous_commit = local".to_owned());
        }
        let set = |scope| settings.iter().map(|setting| format!("SET {scope} {setting};")).collect::<String>();
        // A deferred constraint would fail at the commit, when it is too late to tell which row broke it.
        let mut begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE;".to_owned();
        match backend {
            Some(_) => within(deadline, client.batch_execute(&set("SESSION"))).await?,
            None => begin += &set("LOCAL"),
        }
        let (in_transaction, prepared) = Default::default();
        Ok(Self { client, timeout: deadline, backend, begin, in_transaction, prepared, _hang_up: hang_up })
    }

    pub fn is_pooled(&self) -> bool {
        self.backend.is_none()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction.load(Ordering::Relaxed)
    }

    pub async fn run(&self, sql: &str) -> Attempt<()> {
        within(self.timeout, self.client.batch_execute(sql)).await
    }

    pub async fn query(&self, sql: &str, parameters: &[(&(dyn ToSql + Sync), Type)]) -> Attempt<Vec<Row>> {
        within(self.timeout, self.client.query_typed(sql, parameters)).await
    }

    pub async fn begin(&self) -> Attempt<()> {
        self.in_transaction.store(true, Ordering::Relaxed);
        self.run(&self.begin).await
    }

    /// `how` is `COMMIT` or `ROLLBACK`. A commit also "succeeds" after an error, so every answer must have been read.
    pub async fn end(&self, how: &str) -> Attempt<()> {
        self.in_transaction.store(false, Ordering::Relaxed);
        self.run(how).await
    }

    /// Lets later calls of `statement` skip parsing and planning, where that is safe.
    pub async fn prepare(&self, statement: &Arc<Statement>) -> Attempt<()> {
        if !self.is_pooled() && self.named(statement).is_none() {
            let named = within(self.timeout, self.client.prepare_typed(&statement.sql, &statement.types)).await?;
            self.prepared.lock().push((statement.clone(), named));
        }
        Ok(())
    }

    fn named(&self, statement: &Arc<Statement>) -> Option<tokio_postgres::Statement> {
        self.prepared.lock().iter().find(|(known, _)| Arc::ptr_eq(known, statement)).map(|(_, named)| named.clone())
    }

    /// Sends its request when first polled, as `run` does, so joined calls share a round trip and keep their order.
    pub async fn execute(&self, call: &StatementCall) -> Attempt<Outcome> {
        let StatementCall { statement, parameters } = call;
        let values: Vec<_> = parameters.iter().map(|bytes| Encoded(bytes)).collect();
        let answer = match self.named(statement) {
            Some(named) => within(self.timeout, self.client.execute_raw(&named, &values)).await,
            None => {
                let typed: Vec<_> = values.iter().map(|value| value as _).zip(statement.types.clone()).collect();
                within(self.timeout, self.client.execute_typed(&statement.sql, &typed)).await
            }
        };
        match answer {
            Ok(_) => Ok(Outcome::Stored),
            Err(Failure { remedy: Remedy::FindRow, error }) => Ok(Outcome::Refused(error.message().to_owned())),
            Err(failure) => Err(failure),
        }
    }

    /// Ends the server process of a connection that we gave up on. Its last write might otherwise arrive late, and
    /// replace newer rows.
    pub(super) async fn wait_out(&self, Backend { pid, started }: Backend) -> Attempt<()> {
        self.end_processes("pid = $1 AND backend_start = $2", &[(&pid, Type::INT4), (&started, Type::TIMESTAMPTZ)])
            .await
    }

    /// The same for a run that has died. The server goes on with a statement that waits for a lock, and commits it,
    /// long after its client is gone.
    pub async fn wait_out_statements(&self, label: &str) -> Attempt<()> {
        self.end_processes("datname = current_database() AND starts_with(query, $1)", &[(&label, Type::TEXT)]).await
    }

    async fn end_processes(&self, condition: &str, parameters: &[(&(dyn ToSql + Sync), Type)]) -> Attempt<()> {
        // Behind a pooler a process may be serving someone else by now, and no write commits by itself.
        if self.is_pooled() {
            return Ok(());
        }
        let end = &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {condition}");
        let ended = async {
            loop {
                match self.client.query_typed(end, parameters).await {
                    Ok(found) if found.is_empty() => return Ok(()),
                    Ok(_) => sleep(Duration::from_millis(10)).await,
                    // Where the function is withheld, the server's own timeouts have to do.
                    Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => return Ok(()),
                    Err(error) => return Err(error),
                }
            }
        };
        within(self.timeout, ended).await
    }
}

pub(super) async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Attempt<T> {
    Ok(timeout(deadline, call).await.map_err(|_| Failure::timed_out(deadline))??)
}

pub(super) async fn log_in(config: &Config, tls: &Tls) -> Result<(Client, oneshot::Sender<()>), tokio_postgres::Error> {
    let connect = |mode| async move { config.clone().ssl_mode(mode).connect(tls.connector.clone()).await };
    let turned_away = |error: &tokio_postgres::Error| {
        error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) || is_tls_refusal(error)
    };
    let (client, socket) = match (connect(tls.mode).await, tls.fallback) {
        (Err(first), Some(fallback)) if turned_away(&first) => {
            connect(fallback).await.map_err(|second| if second.code().is_some() { second } else { first })?
        }
        (outcome, _) => outcome?,
    };
    let (hang_up, hung_up) = oneshot::channel();
    let time_to_say_goodbye = async {
        hung_up.await.ok();
        sleep(Duration::from_millis(50)).await;
    };
    // The client's next call learns of any failure.
    tokio::spawn(async { drop(futures::future::select(socket, Box::pin(time_to_say_goodbye)).await) });
    Ok((client, hang_up))
}
