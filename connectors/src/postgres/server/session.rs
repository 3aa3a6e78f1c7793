//! A connection that is replaced when it fails, and the retries around each piece of work on it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use swiftwater_engine::{Error, FlowContext, Result, Trouble};
use tokio::time::{sleep, timeout};

use super::Server;
use super::connection::{Backend, Connection};
use super::failure::{Attempt, Failure, Remedy};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();

/// After this long without an answer, the flow's status says what it is waiting for.
const SLOW: Duration = Duration::from_secs(1);

pub struct Session {
    server: Arc<Server>,
    /// Goes in front of every message.
    place: String,
    patience: Duration,
    flow: Option<FlowContext>,
    connection: Option<Arc<Connection>>,
    abandoned: Option<Backend>,
}

impl Session {
    /// Connects on first use, so that the socket belongs to the thread that uses it.
    pub fn new(server: Arc<Server>, place: String, patience: Duration, flow: Option<FlowContext>) -> Self {
        Self { server, place, patience, flow, connection: None, abandoned: None }
    }

    pub fn timeout(&self) -> Duration {
        self.server.timeout
    }

    /// Runs `work` until it succeeds or fails for good. A retry gets a new connection, and so no open transaction.
    pub async fn retrying<T, F>(&mut self, work: impl Fn(Arc<Connection>) -> F) -> Result<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        let started = Instant::now();
        let (mut delays, mut remedies, mut _trouble) = (None, Vec::new(), None);
        loop {
            let Failure { remedy, error } = match self.attempt(&work).await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            self.abandon();
            if remedy == Remedy::UnnamedStatements {
                self.server.pooled.store(true, Ordering::Relaxed);
            }
            let retries = remedies.iter().filter(|tried| **tried == remedy).count();
            if retries >= remedy.most_retries() || started.elapsed() >= self.patience {
                return Err(self.give_up(error, remedy, started.elapsed()));
            }
            remedies.push(remedy);
            _trouble = report(&self.flow, &self.place, format_args!("{}; trying again", error.message()));
            sleep(delays.get_or_insert_with(|| BACKOFF.build()).next().unwrap_or_default()).await;
        }
    }

    async fn attempt<T, F>(&mut self, work: &impl Fn(Arc<Connection>) -> F) -> Attempt<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        if self.connection.as_ref().is_some_and(|connection| connection.is_closed()) {
            self.abandon();
        }
        let Self { server, place, flow, connection, abandoned, .. } = self;
        let mut attempt = pin!(async {
            let connection = match connection {
                Some(open) => open,
                None => connection.insert(Box::pin(reconnect(server, abandoned)).await?),
            };
            work(connection.clone()).await
        });
        if let Ok(outcome) = timeout(SLOW, &mut attempt).await {
            return outcome;
        }
        let _trouble = report(flow, place, format_args!("waiting for the server to answer"));
        attempt.await
    }

    fn abandon(&mut self) {
        self.abandoned = self.connection.take().and_then(|connection| connection.backend).or(self.abandoned);
    }

    fn give_up(&self, error: Error, remedy: Remedy, tried_for: Duration) -> Error {
        let help = match remedy {
            Remedy::Retry if self.flow.is_some() => format!(
                "gave up after {} seconds; start the flow again when the server is back, or raise `retryTimeout`",
                tried_for.as_secs()
            ),
            Remedy::Retry => "check the address, and that the server is running".to_owned(),
            Remedy::NewCredential => "check the role, its password and `sslmode`".to_owned(),
            _ => return error.context(&self.place),
        };
        error.context(&self.place).with_help(help)
    }
}

async fn reconnect(server: &Server, abandoned: &mut Option<Backend>) -> Attempt<Arc<Connection>> {
    let connection = server.connect().await?;
    if let Some(backend) = *abandoned {
        connection.wait_out(backend).await?;
    }
    *abandoned = None;
    Ok(Arc::new(connection))
}

fn report(flow: &Option<FlowContext>, place: &str, message: std::fmt::Arguments) -> Option<Trouble> {
    flow.as_ref().map(|flow| flow.report_trouble(format!("{place}: {message}")))
}
