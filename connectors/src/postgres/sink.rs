//! The sink as the engine sees it: planned, taken over, opened.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use swiftwater_engine::{
    AcceptMarker, Delivery, Error, FlowContext, Marker, Result, RowKind, Sink, SinkInput, SinkPlan, SinkTerms, Writer,
};
use tokio::sync::Mutex;

use super::server::Session;
use super::settings::Settings;
use super::table::{self, Keys, Layout};
use super::write::{AtLeastOnce, CommitRow, Encoder, ExactlyOnce, Fenced, TableWriter};
use crate::sinks::choose_delivery;

/// Long enough for a suspended Lakebase endpoint to wake, and short enough that a wrong address is soon reported.
const PLANNING_PATIENCE: Duration = Duration::from_secs(2);

pub struct PostgresSink(pub Arc<Settings>);

struct Plan {
    settings: Arc<Settings>,
    input: SinkInput,
    keys: Keys,
    delivery: Delivery,
    table_was_missing: bool,
    /// What `take_over` found, for the writer to go on from.
    last_marker: parking_lot::Mutex<Option<Marker>>,
}

#[async_trait]
impl Sink for PostgresSink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        let settings = &*self.0;
        let patience = settings.retry_timeout.min(PLANNING_PATIENCE);
        let mut session = Session::new(settings.server.clone(), place(settings), patience, None);
        let checked = session.retrying(|connection| async move {
            let found = table::inspect(&connection, &settings.table).await?;
            let (keys, warnings) = match &found {
                Some(table) => Layout::fit(settings, input, table).map(|layout| (layout.keys, layout.warnings))?,
                None => {
                    table::check_creatable(&connection, &settings.table).await?;
                    (Keys::for_new_table(settings, input)?, Vec::new())
                }
            };
            let usual = if keys.key.is_some() { Delivery::AtLeastOnce } else { Delivery::ExactlyOnce };
            let delivery = choose_delivery(settings.delivery, &input.kind, usual)?;
            if delivery == Delivery::ExactlyOnce {
                CommitRow::check(&connection, &settings.commit_table).await?;
            }
            warnings.iter().for_each(|warning| warn(settings, warning));
            let (settings, input, table_was_missing) = (self.0.clone(), input.clone(), found.is_none());
            Ok(Plan { settings, input, keys, delivery, table_was_missing, last_marker: None.into() })
        });
        Ok(Box::new(checked.await?))
    }
}

fn place(settings: &Settings) -> String {
    format!("table {} {}", settings.table, settings.server.describe())
}

fn warn(settings: &Settings, warning: &str) {
    tracing::warn!("{}: {warning}", place(settings));
}

impl Plan {
    fn session(&self, flow: &FlowContext) -> Session {
        let settings = &self.settings;
        Session::new(settings.server.clone(), place(settings), settings.retry_timeout, Some(flow.clone()))
    }

    /// Creates the table if it is missing, and fits the stream to it as it now is.
    async fn lay_out(&self, session: &mut Session, on_creation: Option<&str>) -> Result<Layout> {
        let Self { settings, input, keys, .. } = self;
        let laid_out = session.retrying(|connection| async move {
            let definition = &table::definition(&input.schema, keys);
            let table = table::ensure(&connection, &settings.table, definition, on_creation).await?;
            let layout = Layout::fit(settings, input, &table)?;
            if !layout.keys.same_as(keys) {
                let error = Error::external("its primary key changed while the flow was starting");
                return Err(error.with_help("start the flow again").into());
            }
            Ok(layout)
        });
        laid_out.await
    }
}

#[async_trait]
impl SinkPlan for Plan {
    fn describe(&self) -> String {
        let names = self.keys.key.iter().flatten().map(|&column| self.input.schema.field(column).name().as_str());
        let manner = match names.collect::<Vec<_>>().join(", ") {
            key if key.is_empty() => "inserting".to_owned(),
            key => format!("upserting on ({key})"),
        };
        format!("postgresql {}, {manner}", place(&self.settings))
    }

    fn terms(&self) -> SinkTerms {
        SinkTerms {
            delivery: self.delivery,
            key: self.keys.key.clone(),
            version_column: self.keys.version,
            default_interval: (self.delivery == Delivery::ExactlyOnce).then_some(Duration::from_millis(100)),
            ..SinkTerms::default()
        }
    }

    fn is_shareable(&self) -> bool {
        true
    }

    async fn take_over(&self, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        let (mut session, row) = (self.session(flow), &CommitRow::new(&self.settings, flow));
        session.retrying(|connection| async move { row.ensure_table(&connection).await }).await?;
        self.lay_out(&mut session, Some(&row.forget_target())).await?;
        let marker = session.retrying(|connection| async move { row.take_over(&connection, accept).await }).await?;
        *self.last_marker.lock() = marker;
        Ok(marker)
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        let settings = &self.settings;
        let (mut session, label) = (self.session(flow), &table::label(flow.id, &settings.table));
        session.retrying(|connection| async move { connection.wait_out_statements(label).await }).await?;
        let layout = self.lay_out(&mut session, None).await?;
        if self.table_was_missing && flow.is_resumed && self.input.kind != RowKind::DeadLetters {
            warn(
                settings,
                "it is new, so it lacks the rows from before the checkpoint; `--full-refresh` writes them again",
            );
        }
        let encoder = Arc::new(Encoder::new(&settings.table, layout, &self.input.schema, label)?);
        if self.delivery == Delivery::ExactlyOnce {
            let store = ExactlyOnce::new(self.session(flow), CommitRow::new(settings, flow), *self.last_marker.lock());
            return Ok(vec![TableWriter::boxed(store, encoder, settings)]);
        }
        if flow.task.is_some() && self.keys.key.is_some() && self.input.kind != RowKind::DeadLetters {
            let store = Fenced::take_over(&mut session, CommitRow::new(settings, flow), self.session(flow)).await?;
            return Ok(vec![TableWriter::boxed(store, encoder, settings)]);
        }
        let pool: Vec<_> = (0..count.div_ceil(settings.tasks_per_connection))
            .map(|_| Arc::new(Mutex::new(self.session(flow))))
            .collect();
        let sessions = pool.iter().cycle().take(count);
        Ok(sessions
            .map(|session| TableWriter::boxed(AtLeastOnce(session.clone()), encoder.clone(), settings))
            .collect())
    }
}
