//! A pipeline: the sources, views, sinks and flows that run together in one process.

mod check;
mod cluster;
mod expectations;
mod flow;
mod folders;
mod foreach_batch;
mod inspect;
mod jobs;
mod launch;
mod plan;
mod preview;
mod rehearsal;
mod running;
mod signals;
mod tables;
mod to_table;
mod together;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use cluster::{ClusterCopy, ClusterOptions};
use datafusion::logical_expr::ScalarUDF;
pub(crate) use expectations::EXPECTATION_KINDS;
pub use flow::Flow;
pub use launch::RunOptions;
use parking_lot::Mutex;
pub use preview::{BadRowPreview, Preview, PreviewOptions};
pub use running::Running;
pub(crate) use signals::Signals;
use swiftwater_connectors::{IntoSink, IntoSource, IntoTable};
use swiftwater_engine::progress::{Listener, Progress};
use swiftwater_engine::{Error, Location, Result, Sink};
use tables::OwnTable;
pub(crate) use tables::{Launch, cycle_error, in_order};

use crate::dialect::Session;
use crate::frame::Origin;
use crate::monitor::ServerOptions;
use crate::planner::OutputMode;
use crate::registry::Registry;
use crate::{Frame, StaticTable, Stream};

const DEFAULT_REPORT_INTERVAL: Duration = Duration::from_secs(5);
const CHECKPOINT_LOCATION: &str = "checkpointLocation";

/// Gathers what is to run. No row moves before [`run`](Self::run) or [`start`](Self::start).
pub struct Pipeline {
    name: String,
    storage: Option<PathBuf>,
    session: Arc<Session>,
    pub(crate) registry: Registry,
    sinks: BTreeMap<String, Target>,
    tables: BTreeMap<String, OwnTable>,
    /// The tables that the next start builds again.
    to_refresh: Mutex<Vec<String>>,
    flows: Vec<Flow>,
    jobs: Vec<jobs::Job>,
    /// Hears a line about each job that has ended.
    pub(crate) announce_job: fn(String),
    listeners: Vec<Arc<dyn Listener>>,
    pub(crate) report_interval: Duration,
    pub(crate) server: ServerOptions,
}

struct Target {
    sink: Arc<dyn Sink>,
    checkpoint_location: Option<Location>,
}

impl Pipeline {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            storage: None,
            session: Arc::new(Session::new()),
            registry: Registry::default(),
            sinks: BTreeMap::new(),
            tables: BTreeMap::new(),
            to_refresh: Mutex::default(),
            flows: Vec::new(),
            jobs: Vec::new(),
            announce_job: |line| tracing::info!("{line}"),
            listeners: Vec::new(),
            report_interval: DEFAULT_REPORT_INTERVAL,
            server: ServerOptions::default(),
        }
    }

    /// The folder for checkpoints, or a URL such as `s3://bucket/prefix`. In it, each flow has a folder of its own name.
    /// Without one, nothing is kept.
    #[must_use]
    pub fn storage(mut self, folder: impl AsRef<Path>) -> Self {
        self.storage = Some(folder.as_ref().to_owned());
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn flow_names(&self) -> impl Iterator<Item = &str> {
        self.flows.iter().map(|flow| flow.name.as_str())
    }

    /// Checks the source's options, and connects to nothing yet.
    pub fn read_stream(&self, source: impl IntoSource) -> Result<Stream> {
        Stream::read(self.session.clone(), "source", Origin::Source(source.into_source()?))
    }

    /// Learns the table's columns. Its rows are read when a flow starts, or when it is collected or written.
    pub async fn read(&self, table: impl IntoTable) -> Result<StaticTable> {
        StaticTable::read(self.session.clone(), "table", Origin::Table(table.into_table().await?))
    }

    /// Lets SQL call a stream or a table `name`. A stream straight from [`read_stream`](Self::read_stream) also
    /// takes that name in plans and checkpoints.
    pub fn create_view<Kind>(&mut self, name: impl AsRef<str>, rows: Frame<Kind>) -> Result<()> {
        self.session.add_view(name.as_ref(), rows.into_view(name.as_ref())?)
    }

    /// Adds steps to the view of a source.
    pub(crate) fn change_view(&mut self, name: &str, steps: impl FnOnce(Stream) -> Result<Stream>) -> Result<()> {
        self.session.change_view(name, |view| steps(Stream::new(self.session.clone(), view))?.into_view(name))
    }

    /// A query over the views.
    pub fn sql(&self, query: impl AsRef<str>) -> Result<Stream> {
        Ok(Stream::new(self.session.clone(), self.session.query(query.as_ref())?))
    }

    /// A query over views of static tables only.
    pub fn batch_sql(&self, query: impl AsRef<str>) -> Result<StaticTable> {
        Ok(StaticTable::new(self.session.clone(), self.session.query(query.as_ref())?))
    }

    /// Lets SQL text from here on call `function`, in any letter case. See [`udf`](crate::udf).
    pub fn register_udf(&mut self, function: impl Into<Arc<ScalarUDF>>) -> Result<()> {
        self.session.add_function(function.into())
    }

    /// Names a place that flows can write to. Checks its options, and connects to nothing yet.
    pub fn create_sink(&mut self, name: impl Into<String>, mut sink: impl IntoSink) -> Result<()> {
        let name = name.into();
        if self.sinks.contains_key(&name) {
            return Err(Error::invalid(format!("there is already a sink named `{name}`")));
        }
        let location = sink.take_option(CHECKPOINT_LOCATION);
        let location = location.map(|text| Location::parse(CHECKPOINT_LOCATION, Path::new(&text))).transpose();
        let in_sink = |error: Error| error.context(format!("sink `{name}`"));
        let (sink, checkpoint_location) = both(sink.into_sink(), location).map_err(in_sink)?;
        self.sinks.insert(name, Target { sink, checkpoint_location });
        Ok(())
    }

    /// Writes `stream` to the sink `target`. An aggregate writes its group's new row each time that it changes.
    pub fn update_flow(&mut self, name: impl Into<String>, target: impl Into<String>, stream: Stream) -> &mut Flow {
        self.flows.push_mut(Flow::new(name.into(), target.into(), stream, OutputMode::Update))
    }

    /// Writes `stream` to the sink or streaming table `target`, and refuses a query that would change a row that
    /// it has written.
    pub fn append_flow(&mut self, name: impl Into<String>, target: impl Into<String>, stream: Stream) -> &mut Flow {
        self.flows.push_mut(Flow::new(name.into(), target.into(), stream, OutputMode::Append))
    }

    /// Tells `listener` of every flow's start, progress, idleness and end.
    pub fn add_listener(&mut self, listener: impl Listener + 'static) -> &mut Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Calls `callback` with each progress report of every flow.
    pub fn on_progress(&mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> &mut Self {
        self.add_listener(OnProgress(callback))
    }

    /// The time between progress reports. By default 5 seconds.
    pub fn report_every(&mut self, interval: Duration) -> &mut Self {
        self.report_interval = interval;
        self
    }

    /// Serves the dashboard, metrics and probes while the flows run. A port alone, such as `4040`, is on loopback.
    /// An address that other machines can reach, such as `0.0.0.0:4040`, needs a token.
    pub fn listen(&mut self, address: impl ToString) -> &mut Self {
        self.server.address = Some(address.to_string());
        self
    }

    /// What readers of the dashboard and metrics must give. By default, the variable `SWIFTWATER_TOKEN`.
    pub fn listen_token(&mut self, token: impl Into<String>) -> &mut Self {
        self.server.token = Some(token.into().into());
        self
    }
}

/// Both values, or the errors of both.
fn both<A, B>(first: Result<A>, second: Result<B>) -> Result<(A, B)> {
    Error::all(first.as_ref().err().into_iter().chain(second.as_ref().err()).cloned())?;
    Ok((first?, second?))
}

/// Every value, or every error.
fn all<T>(outcomes: Vec<Result<T>>) -> Result<Vec<T>> {
    Error::all(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).cloned())?;
    outcomes.into_iter().collect()
}

struct OnProgress<F>(F);

impl<F: Fn(&Progress) + Send + Sync> Listener for OnProgress<F> {
    fn on_progress(&self, progress: &Progress) {
        self.0(progress);
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.name).field("flows", &self.flows).finish_non_exhaustive()
    }
}
