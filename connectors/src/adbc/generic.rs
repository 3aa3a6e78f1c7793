//! A system of which nothing is known, so that only the plainest SQL is sent to it.

use std::path::Path;

use arrow::datatypes::{DataType, Field};
use swiftwater_engine::Result;

use super::driver::{AdbcDriver, DriverOptions, System, Transactions, no_column_type};
use crate::OptionReader;
use crate::database::{Column, Dialect, TableName};

pub(super) fn read(reader: &mut OptionReader) -> Option<AdbcDriver> {
    let (library, mut options) = (reader.required("driver"), DriverOptions::default());
    options.set("uri", reader.text("uri"));
    options.set("username", reader.text("user"));
    options.set("password", reader.text("password"));
    let quote = reader.choice("identifierQuote", &[("\"", "\""), ("`", "`")]).unwrap_or("\"");
    let place = format!("through {}", Path::new(&library).file_stem().unwrap_or_default().display());
    Some(AdbcDriver::read(reader, Generic { quote }, library, place, options))
}

struct Generic {
    quote: &'static str,
}

impl System for Generic {
    /// Text may stand for a type that has no `=`, or another one. So only integers are compared, as by default.
    fn refine(&self, _: &mut Column, _: &Field) {}

    fn transactions(&self) -> Transactions {
        Transactions::Driver
    }

    /// Such a driver may learn the types from the first rows, as SQLite's does.
    fn sample<'a>(&self, probe: &'a str) -> &'a str {
        probe.strip_suffix("WHERE 1 = 0").unwrap_or(probe)
    }
}

impl Dialect for Generic {
    fn name(&self) -> &'static str {
        "adbc"
    }

    fn load_creates_table(&self) -> bool {
        true
    }

    fn column_type(&self, _: &Field) -> Result<String> {
        Err(no_column_type())
    }

    fn quote(&self, name: &str) -> String {
        [self.quote, &name.replace(self.quote, &self.quote.repeat(2)), self.quote].concat()
    }

    /// Integers may be a guess from the first rows, so the values are taken as they come.
    fn cast(&self, column: &Column, to: &DataType) -> Option<String> {
        let is_wider = matches!(to, DataType::Float64 | DataType::Utf8 | DataType::Binary);
        (column.data_type == DataType::Int64 && is_wider).then(|| column.expression.clone())
    }

    /// Not every system has `LIMIT`. The read stops when the query has enough.
    fn select(&self, columns: &str, rest: &str, _limit: Option<usize>) -> String {
        format!("SELECT {columns} {rest}")
    }

    /// The first rename proves that the system can do one, before anything is dropped.
    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        let ready = stage.scratch();
        vec![self.rename(stage, &ready), format!("DROP TABLE {}", self.table(table)), self.rename(&ready, table)]
    }
}
