//! A Delta table as a sink. An epoch is one commit, which appends its rows or merges them by key.

mod batch;
mod claim;
mod plan;
mod writer;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
pub(super) use batch::destination;
use plan::Plan;
use swiftwater_engine::{Delivery, Error, Result, RowKind, Sink, SinkInput, SinkPlan};

use super::upkeep::RETENTIONS;
use super::{Layout, Place, Table, merge, off_the_runtime, schema, table};
use crate::files::epochs;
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
    let (key, retention) = (read_upsert_key(&mut options), options.duration("retention"));
    let delivery = read_delivery(&mut options);
    Ok(Arc::new(DeltaSink { key, retention, delivery, columns, replaces, first_rows, ..DeltaSink::read(options)? }))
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
    /// Takes the last of the options: those that a flow and a batch write share.
    fn read(mut options: OptionReader) -> Result<Self> {
        let (path, partition_by) = (options.required("path"), options.list("partitionBy"));
        let merge_schema = options.flag("mergeSchema").unwrap_or(false);
        options.finish()?;
        let (place, (key, retention, delivery, columns, first_rows)) =
            (Place::parse("path", path)?, Default::default());
        Ok(Self { place, key, partition_by, retention, merge_schema, delivery, columns, replaces: false, first_rows })
    }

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
