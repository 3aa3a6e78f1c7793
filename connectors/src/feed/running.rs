//! The sessions of a started feed, each restarted for as long as a server is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use swiftwater_engine::{Error, ErrorKind, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::session::Session;
use super::{SchemaFeed, registry};
use crate::delta::Place;
use crate::postgres::changes::Origin;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();

/// All that had committed at this instant is in Delta.
pub(super) type CaughtUp = watch::Sender<Option<Instant>>;

/// Dropping it ends the feed as a crash would, which loses nothing.
#[must_use = "the feed ends when this is dropped"]
pub struct RunningFeed {
    sessions: JoinSet<Result<()>>,
    caught_up: Vec<watch::Receiver<Option<Instant>>>,
    stop: CancellationToken,
}

impl RunningFeed {
    /// One schema after the other, so that the first gets the plain names.
    pub(super) async fn start(
        origin: &Origin,
        schemas: &[String],
        destination: &Place,
        flush_interval: Duration,
    ) -> Result<Self> {
        let mut running = Self { sessions: JoinSet::new(), caught_up: Vec::new(), stop: CancellationToken::new() };
        for schema in schemas {
            let within = format!("the feed of `{schema}`");
            let (caught_up, stop) = (CaughtUp::default(), running.stop.clone());
            let opened = async {
                let (id, slot) = registry::register(origin, schema, destination).await?;
                let (origin, schema, destination) = (origin.clone(), schema.clone(), destination.clone());
                let feed = Arc::new(SchemaFeed { origin, schema, destination, flush_interval, id, slot });
                Session::open(&feed, &caught_up).await.map(|session| (feed, session))
            };
            let (feed, session) = opened.await.map_err(|error| error.context(&within))?;
            tracing::info!("{within} goes to {destination}");
            running.caught_up.push(caught_up.subscribe());
            running.sessions.spawn(async move {
                let outcome = supervise(&feed, session, &caught_up, &stop).await;
                outcome.inspect_err(|_| stop.cancel()).map_err(|error| error.context(within))
            });
        }
        Ok(running)
    }

    /// Waits until Delta has all that has committed so far, of every table that is not skipped.
    pub async fn process_all_available(&self) -> Result<()> {
        let now = Some(Instant::now());
        for mut caught_up in self.caught_up.clone() {
            let ended = |_| Error::external("the feed has ended").with_help("`await_termination` says why");
            caught_up.wait_for(|at| *at >= now).await.map(drop).map_err(ended)?;
        }
        Ok(())
    }

    /// Commits what has been read, and ends. The server keeps the later changes.
    pub async fn stop(self) -> Result<()> {
        self.stop_after(async {}).await
    }

    /// Waits until the feed fails, or is stopped from elsewhere.
    pub async fn await_termination(self) -> Result<()> {
        self.stop_after(std::future::pending()).await
    }

    /// The same, but the end of `request` stops it too.
    pub async fn stop_after(self, request: impl Future<Output = ()>) -> Result<()> {
        let stop = async {
            request.await;
            self.stop.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcomes = self.sessions.join_all() => Error::all(outcomes.into_iter().filter_map(Result::err)),
            never = stop => never,
        }
    }
}

async fn supervise(
    feed: &Arc<SchemaFeed>,
    first: Option<Session>,
    caught_up: &CaughtUp,
    stop: &CancellationToken,
) -> Result<()> {
    let (mut opened, mut delays) = (Ok(first), BACKOFF.build());
    loop {
        let started = Instant::now();
        let outcome = match opened {
            Ok(Some(session)) => session.run(stop).await,
            other => other.map(drop),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!("the feed of `{}`: {}; trying again", feed.schema, error.message());
            }
            outcome => return outcome,
        }
        if started.elapsed() > Duration::from_mins(1) {
            delays = BACKOFF.build();
        }
        let reopen = async {
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
            Session::open(feed, caught_up).await
        };
        opened = stop.run_until_cancelled(reopen).await.unwrap_or(Ok(None));
    }
}
