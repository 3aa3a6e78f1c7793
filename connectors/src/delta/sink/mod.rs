//! A Delta table as a sink. An epoch is one commit, which appends its rows or merges them by key.

mod batch;
mod claim;
mod writer;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
pub(super) use batch::destination;
use claim::Claim;
use swiftwater_engine::{
    AcceptMarker, Delivery, Error, FlowContext, Marker, Result, RowKind, Sink, SinkInput, SinkPlan, SinkTerms, Writer,
};
use writer::TableWriter;

use super::upkeep::RETENTIONS;
use super::{Commit, DataFile, DataFiles, Layout, Outcome, Place, Table, merge, off_the_runtime, schema, table};
use crate::files::epochs::{self, EpochWriter};
use crate::formats::type_name;
use crate::sinks::{read_delivery, read_upsert_key};
use crate::{OptionReader, suggest};

#[derive(Clone)]
struct DeltaSink {
    place: Place,
    key: Option<Vec<String>>,
    partition_by: Option<Vec<String>>,
    retention: Option<std::time::Duration>,
    merge_schema: bool,
    delivery: Option<Delivery>,
    /// The table's, if they are not just the stream's.
    columns: Option<SchemaRef>,
    replaces: bool,
    first_rows: Vec<RecordBatch>,
}

pub(super) fn open(
    mut options: OptionReader,
    columns: Option<SchemaRef>,
    replaces: bool,
    first_rows: Vec<RecordBatch>,
) -> Result<Arc<dyn Sink>> {
    let path = options.required("path");
    let (key, partition_by) = (read_upsert_key(&mut options), options.list("partitionBy"));
    let (retention, merge_schema) = (options.duration("retention"), options.flag("mergeSchema").unwrap_or(false));
    let delivery = read_delivery(&mut options);
    options.finish()?;
    let place = Place::parse("path", path)?;
    Ok(Arc::new(DeltaSink {
        place,
        key,
        partition_by,
        retention,
        merge_schema,
        delivery,
        columns,
        replaces,
        first_rows,
    }))
}

#[async_trait]
impl Sink for DeltaSink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        self.check_columns(&input.schema)?;
        let key = self.key_of(input)?;
        let mut layout = if key.is_some() || self.replaces { merge::layout() } else { Layout::default() };
        layout.partition_by = self.partition_by.clone().unwrap_or_default();
        if let Some(retention) = self.retention {
            let spelling = format!("interval {} seconds", retention.as_secs());
            layout.properties.extend(RETENTIONS.map(|name| (name.to_owned(), spelling.clone())));
        }
        let terms = epochs::terms(self.delivery, input, key)?;
        let plan = Plan { sink: self.clone(), input: input.clone(), layout, terms };
        off_the_runtime(move || {
            let place = &plan.sink.place;
            Table::define(plan.columns(), &plan.layout).map_err(|error| table::within(place, error))?;
            Table::open(place)?.map_or_else(|| Table::check_vacant(place), |table| plan.check(&table))?;
            Ok(Box::new(plan) as _)
        })
        .await
    }
}

impl DeltaSink {
    fn check_columns(&self, stream: &Schema) -> Result<()> {
        let Some(columns) = &self.columns else { return Ok(()) };
        for field in stream.fields() {
            let name = field.name();
            let Some(column) = schema::find(columns, name).map(|index| columns.field(index)) else {
                let help = suggest(name, columns.fields().iter().map(|column| column.name().as_str()));
                return Err(Error::invalid(format!("it has no column `{name}`")).with_help(help));
            };
            if !schema::holds(column, field)? {
                let (has, got) = (type_name(column.data_type()), type_name(field.data_type()));
                return Err(Error::invalid(format!("column `{name}` is {has}, which cannot hold {got}"))
                    .with_help("cast it in the query"));
            }
        }
        Ok(())
    }

    fn key_of(&self, input: &SinkInput) -> Result<Option<Vec<usize>>> {
        let column = |name: &String| {
            schema::find(&input.schema, name).ok_or_else(|| {
                Error::invalid(format!("`upsertkey` names `{name}`, which is not a column of the stream"))
                    .with_help(suggest(name, input.schema.fields().iter().map(|field| field.name().as_str())))
                    .for_option("upsertkey")
            })
        };
        match (&self.key, &input.kind) {
            (Some(names), _) => names.iter().map(column).collect::<Result<_>>().map(Some),
            (None, RowKind::Updates { key: None }) => {
                Err(Error::invalid("the query updates its rows, and no key for them can be inferred")
                    .with_help("select the grouping columns as they are, or name the key in `upsertkey`"))
            }
            (None, RowKind::Updates { key }) => Ok(key.clone()),
            (None, _) => Ok(None),
        }
    }
}

#[derive(Clone)]
struct Plan {
    sink: DeltaSink,
    input: SinkInput,
    layout: Layout,
    terms: SinkTerms,
}

impl Plan {
    fn columns(&self) -> &SchemaRef {
        self.sink.columns.as_ref().unwrap_or(&self.input.schema)
    }

    fn check(&self, table: &Table) -> Result<()> {
        let (stream, present) = (&self.input.schema, table.schema());
        let widened = table.schema_with(self.columns())?;
        let check = || {
            schema::check_writable(&table.configuration)?;
            if self.terms.key.is_some() {
                table.check_rows_can_change()?;
            }
            if let Some(new) = widened.fields().get(present.fields().len()).filter(|_| !self.sink.merge_schema) {
                return Err(Error::invalid(format!("it has no column `{}`", new.name()))
                    .with_help("leave that out of the query, or set `mergeSchema` to add it"));
            }
            let mut required = present.fields().iter().filter(|field| !field.is_nullable());
            if let Some(field) = required.find(|field| schema::find(stream, field.name()).is_none()) {
                return Err(Error::invalid(format!("column `{}` is NOT NULL, and the stream lacks it", field.name())));
            }
            let columns = |names: &[String]| names.iter().map(|name| schema::find(&present, name)).collect::<Vec<_>>();
            let partitions = table.configuration.metadata().partition_columns();
            if self.sink.partition_by.as_ref().is_some_and(|wanted| columns(wanted) != columns(partitions)) {
                let problem = format!("it is partitioned by ({}), unlike `partitionBy`", partitions.join(", "));
                return Err(Error::invalid(problem).for_option("partitionBy"));
            }
            Ok(())
        };
        check().map_err(|error| table.within(error))
    }

    /// Creates the table, or adds the columns that it lacks.
    fn prepare(&self) -> Result<Table> {
        let mut table = Table::create(&self.sink.place, self.columns(), &self.layout)?;
        loop {
            self.check(&table)?;
            let widening = Commit { schema: Some(self.columns().clone()), ..Commit::new("ADD COLUMNS") };
            let fits = table.schema_with(self.columns())? == table.schema();
            if fits || table.commit(&widening)? == Outcome::Committed {
                return Ok(table);
            }
        }
    }

    /// What the commit that takes `table` over adds to it. Once there is a marker, the flow has said what it holds.
    fn first_files(&self, table: &Table, marker: Option<Marker>) -> Result<Vec<DataFile>> {
        let mut files = DataFiles::new(table);
        if marker.is_none() && table.files().is_empty() {
            self.sink.first_rows.iter().try_for_each(|rows| files.write(rows))?;
        }
        files.finish()
    }
}

#[async_trait]
impl SinkPlan for Plan {
    fn describe(&self) -> String {
        let manner = match &self.terms.key {
            None if self.sink.replaces => "replacing its rows".to_owned(),
            None => "appending".to_owned(),
            Some(key) => format!("merging on ({})", names(&self.input.schema, key).join(", ")),
        };
        format!("delta {}, {manner}", self.sink.place)
    }

    fn terms(&self) -> SinkTerms {
        self.terms.clone()
    }

    async fn take_over(&self, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        let (plan, claim) = (self.clone(), Claim::new(flow));
        let mut table = off_the_runtime(move || plan.prepare()).await?;
        loop {
            let (marker, commit) = (claim.marker(&table), claim.take(&table)?);
            accept(marker).await?;
            let plan = self.clone();
            let outcome;
            (outcome, table) = off_the_runtime(move || {
                let commit = Commit { added: plan.first_files(&table, marker)?, ..commit };
                Ok((table.commit(&commit)?, table))
            })
            .await?;
            if outcome == Outcome::Committed {
                return Ok(marker);
            }
        }
    }

    async fn open(&self, flow: &FlowContext, _: usize) -> Result<Vec<Box<dyn Writer>>> {
        let (plan, delivery) = (self.clone(), self.terms.delivery);
        let table = off_the_runtime(move || plan.prepare()).await?;
        let (stream, columns) = (&self.input.schema, table.schema());
        let required = columns.fields().iter().filter(|field| !field.is_nullable());
        let required = required.filter_map(|field| schema::find(stream, field.name())).collect();
        let key = self.terms.key.as_ref().map(|key| names(stream, key));
        let target = TableWriter::new(table, Claim::new(flow), key, self.sink.replaces);
        Ok(vec![Box::new(EpochWriter { target, delivery, required })])
    }
}

fn names(schema: &Schema, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| schema.field(column).name().clone()).collect()
}
