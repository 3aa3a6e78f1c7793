//! The databases that are behind cargo features.

mod adbc;
mod contract;
mod live;
mod mysql;
mod snowflake;
mod sqlite;
mod sqlserver;

use std::fmt::Debug;

use swiftwater::arrow::array::RecordBatch;
use swiftwater::arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater::connectors::formats::type_name;
use swiftwater::prelude::*;
use swiftwater::{Connector, Result, Written};

use crate::cli::assert_has;

/// A format and its options.
#[derive(Clone)]
struct Place {
    format: &'static str,
    options: Vec<(String, String)>,
}

impl Place {
    fn new(format: &'static str) -> Self {
        Self { format, options: Vec::new() }
    }

    fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut place = self.clone();
        place.options.push((name.to_owned(), value.to_string()));
        place
    }

    fn table(&self, name: &str) -> Self {
        self.with("dbtable", name)
    }

    fn connector(&self) -> Connector {
        let format = Pipeline::new("test").format(self.format);
        self.options.iter().fold(format, |connector, (name, value)| connector.option(name, value))
    }

    /// A query in which the place is `t`.
    async fn query(&self, sql: &str) -> Result<StaticTable> {
        let mut pipeline = Pipeline::new("test");
        pipeline.create_view("t", pipeline.read(self.connector()).await?)?;
        pipeline.batch_sql(sql)
    }

    async fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        Ok(lines(&self.query(sql).await?.collect().await?))
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    async fn types(&self) -> String {
        let schema = self.query("SELECT * FROM t").await.unwrap().schema();
        schema.fields().iter().map(|field| type_name(field.data_type())).collect::<Vec<_>>().join(", ")
    }

    async fn write(&self, rows: StaticTable, mode: SaveMode) -> Result<Written> {
        rows.write(self.connector(), mode).await
    }
}

fn select(sql: &str) -> StaticTable {
    Pipeline::new("test").batch_sql(sql).unwrap()
}

/// Rows as text, such as `7|seven|NULL`.
fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let (options, mut lines) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, phrase: &str) {
    assert_has(&outcome.unwrap_err().to_string(), phrase);
}
