//! What users write.

use std::path::{Path, PathBuf};
use std::time::Duration;

use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Error, Result};

use super::{FeedStatus, RunningFeed, identity, registry, status};
use crate::Options;
use crate::delta::Place;
use crate::options::unreported;
use crate::postgres::changes::Origin;
use crate::postgres::duration_from;

/// The change feed of some schemas of one database.
///
/// ```no_run
/// # use swiftwater_connectors::feed::Feed;
/// # async fn example() -> swiftwater_engine::Result<()> {
/// let feed = Feed::url("postgresql://app@db.example.com/shop").schema("public").to("lake").start().await?;
/// feed.await_termination().await
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Feed {
    options: Options,
    schemas: Vec<String>,
    destination: Option<PathBuf>,
}

crate::with_options!(Feed.options);

impl Feed {
    /// A `postgresql://` URL, or libpq's `key=value` pairs.
    pub fn url(url: impl ToString) -> Self {
        Self::default().option("url", url)
    }

    /// Lakebase's `project.branch.endpoint`, or `project.branch` for the branch's read-write endpoint.
    pub fn endpoint(endpoint: impl ToString) -> Self {
        Self::default().option("endpoint", endpoint)
    }

    pub fn database(self, name: impl ToString) -> Self {
        self.option("database", name)
    }

    /// The role that replicates and copies, if it is not the one that owns the tables.
    pub fn replication_login(self, role: impl ToString, password: impl ToString) -> Self {
        self.option("replicationUser", role).option("replicationPassword", password)
    }

    /// The time between commits to Delta, which is a second unless set.
    pub fn flush_interval(self, interval: Duration) -> Self {
        self.option("flushInterval", format_duration(interval))
    }

    /// Adds a schema, spelled as in the catalog. With none, `status` and `stop` take all that have a feed.
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self.schemas.contains(&name) {
            self.schemas.push(name);
        }
        self
    }

    /// The folder or object-store URL in which each table gets its `lb_<table>_history`.
    pub fn to(self, destination: impl AsRef<Path>) -> Self {
        Self { destination: Some(destination.as_ref().to_owned()), ..self }
    }

    /// Starts the feed, or goes on from where it ended. Returns before the snapshots are taken.
    pub async fn start(&self) -> Result<RunningFeed> {
        let ((origin, flush_interval), schemas) = (self.settings()?, self.named_schemas()?);
        let destination = self.destination.as_ref().ok_or_else(|| Error::invalid("the feed needs a destination"))?;
        RunningFeed::start(&origin, schemas, &Place::parse("to", destination)?, flush_interval).await
    }

    pub async fn status(&self) -> Result<Vec<FeedStatus>> {
        status::read(&mut self.settings()?.0.control(), &self.schemas).await
    }

    /// Ends the feed wherever it runs, and names the schemas. The server keeps their changes until the next start.
    pub async fn stop(&self) -> Result<Vec<String>> {
        registry::stop(&mut self.settings()?.0.control(), &self.schemas).await
    }

    /// The same, but the server keeps nothing. The histories stay, and the next start takes new snapshots into them.
    pub async fn stop_and_drop_slot(&self) -> Result<Vec<String>> {
        let (origin, schemas) = (self.settings()?.0, self.stop().await?);
        for schema in &schemas {
            registry::drop_slot(&origin, schema).await?;
        }
        Ok(schemas)
    }

    /// The SQL that gives the schemas' present and future tables the replica identity that the feed needs.
    pub fn replica_identity_sql(&self) -> Result<String> {
        Ok(self.named_schemas()?.iter().map(|schema| identity::sql(schema)).collect::<Vec<_>>().join("\n\n"))
    }

    /// Runs that SQL, as one transaction.
    pub async fn set_replica_identity(&self) -> Result<()> {
        self.settings()?.0.control().run(&self.replica_identity_sql()?).await
    }

    fn settings(&self) -> Result<(Origin, Duration)> {
        let mut reader = self.options.reader();
        let origin = Origin::read(&self.options, &mut reader);
        let interval = reader.parsed("flushInterval", |text| duration_from(Duration::from_millis(10), text));
        reader.finish()?;
        let origin = origin.ok_or_else(unreported)?;
        Ok((origin, interval.unwrap_or(Duration::from_secs(1))))
    }

    fn named_schemas(&self) -> Result<&[String]> {
        if self.schemas.is_empty() {
            return Err(Error::invalid("the feed needs a schema, such as `public`"));
        }
        if self.schemas.iter().any(|schema| schema == "swiftwater") {
            return Err(Error::invalid("the schema `swiftwater` holds the feed's own records, and cannot be fed"));
        }
        Ok(&self.schemas)
    }
}
