//! Streaming tables and materialized views: Delta tables under the pipeline's storage, which flows write and read.
//!
//! Each is a sink and a view of one name. A streaming table is read as a stream. A materialized view changes its rows,
//! so it is read as a static table.

mod order;
mod recompute;
mod refresh;
mod rules;
mod stored;
mod turn;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
pub(crate) use order::{cycle_error, in_order};
use recompute::Recompute;
use stored::Stored;
use swiftwater_connectors::IntoSource;
use swiftwater_connectors::delta::{self, Delta, Place};
use swiftwater_connectors::formats::parse_schema;
use swiftwater_engine::{Error, Location, Result, Source, Table};
pub(crate) use turn::Launch;

use super::{Flow, Pipeline, folders};
use crate::frame::Origin;
use crate::planner::{Input, Rows, obstacle_to_increments, over_whole_tables};
use crate::stack::on_large_stack;
use crate::unknown::unknown_name;
use crate::{Frame, StaticTable, Stream};

const FOLDER: &str = "tables";

pub(super) struct OwnTable {
    location: Location,
    stored: Arc<Stored>,
    kind: Kind,
    /// From a full refresh.
    is_protected: bool,
}

enum Kind {
    /// With the stream of its rows.
    Streaming(Arc<dyn Source>),
    Incremental,
    /// With the names of the pipeline's tables that it reads.
    Recomputed(Vec<String>),
}

impl Pipeline {
    /// Appends `stream` to a table of the pipeline's own, by a flow of the same name. SQL can read it as the stream
    /// `name`, and an [`append_flow`](Self::append_flow) can have it as its target.
    pub fn create_streaming_table(&mut self, name: &str, stream: Stream) -> Result<&mut Flow> {
        self.add_streaming_table(name, &stream.schema())?;
        Ok(self.append_flow(name, name, stream))
    }

    /// The same with no flow yet. `schema` is like `id BIGINT, name STRING`.
    pub fn create_empty_streaming_table(&mut self, name: &str, schema: &str) -> Result<()> {
        self.add_streaming_table(name, &*parse_schema(schema).map_err(|error| error.for_option("schema"))?)
    }

    /// Keeps the result of `query` in a table, by a flow of the same name. SQL can read it as the static table `name`.
    ///
    /// It is kept up to date from new rows alone if that gives the right result. Otherwise it is computed again when
    /// the tables that it reads change, and refused if it reads a stream that is no streaming table.
    pub fn create_materialized_view<Any>(&mut self, name: &str, query: Frame<Any>) -> Result<&mut Flow> {
        let (plan, columns) = (query.output_plan()?, query.schema());
        let (location, stored) = self.place_table(name, &columns)?;
        let (kind, stream) = match on_large_stack(|| obstacle_to_increments(self.session.state(), &plan))? {
            None => (Kind::Incremental, Stream::new(self.session.clone(), plan)),
            Some(reason) => {
                let (inputs, source) = self.recompute(plan, reason)?;
                (Kind::Recomputed(inputs), Stream::read(self.session.clone(), name, Origin::Source(source))?)
            }
        };
        self.add_table(name, OwnTable { location, stored, kind, is_protected: false })?;
        Ok(self.update_flow(name, name, stream))
    }

    /// The rows that a streaming table or a materialized view holds when they are collected.
    pub fn table(&self, name: &str) -> Result<StaticTable> {
        StaticTable::read(self.session.clone(), name, Origin::Table(self.own_table(name)?.stored.clone()))
    }

    fn own_table(&self, name: &str) -> Result<&OwnTable> {
        let known = self.tables.keys().map(String::as_str);
        self.tables.get(name).ok_or_else(|| unknown_name("streaming table or materialized view", name, known))
    }

    /// Where all of the pipeline's tables are.
    pub(super) fn tables_folder(&self) -> Result<Location> {
        let storage = self.storage.as_ref().ok_or_else(|| {
            Error::invalid("streaming tables and materialized views are kept in `storage`, and the pipeline has none")
                .with_help("give the pipeline a `storage` folder")
                .for_option("storage")
        })?;
        Ok(Location::parse("storage", storage)?.join(FOLDER))
    }

    fn place_table(&self, name: &str, columns: &Schema) -> Result<(Location, Arc<Stored>)> {
        folders::check_name(name, "a table")?;
        // Some file systems ignore case.
        if let Some(known) = self.tables.keys().find(|known| known.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("there is already a table named `{known}`")));
        }
        let location = self.tables_folder()?.join(name);
        let stored = Stored { place: Place::new(location.clone())?, schema: delta::Table::stored_columns(columns)? };
        Ok((location, Arc::new(stored)))
    }

    fn add_streaming_table(&mut self, name: &str, columns: &Schema) -> Result<()> {
        let (location, stored) = self.place_table(name, columns)?;
        let kind = Kind::Streaming(delta_at(&location, &stored.schema).into_source()?);
        self.add_table(name, OwnTable { location, stored, kind, is_protected: false })
    }

    fn add_table(&mut self, name: &str, table: OwnTable) -> Result<()> {
        let origin = match &table.kind {
            Kind::Streaming(source) => Origin::Source(source.clone()),
            Kind::Incremental | Kind::Recomputed(_) => Origin::Table(table.stored.clone()),
        };
        self.create_sink(name, table.sink_at(&table.location))?;
        let view = Stream::read(self.session.clone(), name, origin).and_then(|rows| self.create_view(name, rows));
        view.inspect_err(|_| drop(self.sinks.remove(name)))?;
        self.tables.insert(name.to_owned(), table);
        Ok(())
    }

    /// `query` over the rows that its streaming tables hold now. Refuses any other stream.
    pub(crate) fn as_batch(&self, query: Stream) -> Result<StaticTable> {
        let plan = self.over_stored_rows(query.output_plan()?).map_err(|error| {
            error.with_help("a batch query reads static tables: in a pipeline file, declare it under `[tables.NAME]`")
        })?;
        Ok(StaticTable::new(self.session.clone(), plan))
    }

    fn over_stored_rows(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let tables = &self.tables;
        let whole = |source: &Arc<dyn Source>| {
            let table = tables.values().find(|table| table.gives(&Rows::Stream(source.clone())))?;
            Some(table.stored.clone() as Arc<dyn Table>)
        };
        on_large_stack(|| over_whole_tables(plan, whole))
    }

    /// A source of the whole result of `plan`, and those of the pipeline's tables that it reads.
    fn recompute(&self, plan: LogicalPlan, reason: String) -> Result<(Vec<String>, Arc<dyn Source>)> {
        let tables = &self.tables;
        let plan = self.over_stored_rows(plan).map_err(|error| {
            let problem = error.message();
            Error::invalid(format!(
                "this view cannot be kept from new rows alone ({reason}), nor recomputed ({problem})"
            ))
            .with_help("put the stream into a streaming table, and define the view over that")
        })?;
        let (mut names, mut places, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for input in Input::all_in(&plan) {
            if let Some((name, table)) = tables.iter().find(|(_, table)| table.gives(&input.rows)) {
                names.push(name.clone());
                places.push(table.stored.place.clone());
            } else if let Rows::Table(other) = input.rows {
                others.push(other);
            }
        }
        let query = StaticTable::new(self.session.clone(), plan);
        Ok((names, Arc::new(Recompute { query, reason, places, others })))
    }
}

impl OwnTable {
    /// Whether `rows` are this table's, as a stream or all at once.
    fn gives(&self, rows: &Rows) -> bool {
        match (rows, &self.kind) {
            (Rows::Stream(source), Kind::Streaming(own)) => Arc::ptr_eq(source, own),
            (Rows::Stream(_), _) => false,
            (Rows::Table(table), _) => std::ptr::addr_eq(Arc::as_ptr(table), Arc::as_ptr(&self.stored)),
        }
    }

    fn sink_at(&self, location: &Location) -> Delta {
        let sink = delta_at(location, &self.stored.schema).merge_schema();
        if matches!(self.kind, Kind::Recomputed(_)) { sink.replacing() } else { sink }
    }
}

fn delta_at(location: &Location, columns: &SchemaRef) -> Delta {
    Delta::new(location.to_string()).with_schema(columns.clone())
}
