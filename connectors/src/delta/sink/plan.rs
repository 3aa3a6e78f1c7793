//! Holds a table against the rows that are to go into it, makes it ready for them, and takes it over.

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use swiftwater_engine::{AcceptMarker, Error, FlowContext, Marker, Result, SinkInput, SinkPlan, SinkTerms, Writer};

use super::DeltaSink;
use super::claim::Claim;
use super::writer::TableWriter;
use crate::delta::{Commit, DataFile, DataFiles, Layout, Outcome, Table, off_the_runtime, schema};
use crate::files::epochs::EpochWriter;

#[derive(Clone)]
pub(super) struct Plan {
    pub sink: DeltaSink,
    pub input: SinkInput,
    pub layout: Layout,
    pub terms: SinkTerms,
}

impl Plan {
    pub fn columns(&self) -> &SchemaRef {
        self.sink.columns.as_ref().unwrap_or(&self.input.schema)
    }

    pub fn check(&self, table: &Table) -> Result<()> {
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
    pub fn prepare(&self) -> Result<Table> {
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
