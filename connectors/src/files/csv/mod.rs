//! CSV. A value is read exactly or refused with its line and column; none is guessed at or turned into null.

mod cells;
mod sheet;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use sheet::{Dialect, Record, Sheet};
use swiftwater_engine::{Error, Result, Table};

use super::file_options;
use super::table::{self, BATCH_ROWS, Format};
use crate::IntoTable;
use crate::formats::scalars::{excerpt, expectation};
use crate::formats::type_name;

file_options! {
    /// A table in CSV files.
    Csv
}

impl Csv {
    /// The columns, spelled like `id BIGINT, name STRING`. By default they are inferred from every row.
    pub fn schema(self, ddl: &str) -> Self {
        self.option("schema", ddl)
    }

    /// Whether the first row names the columns, as it does by default. Without one, columns go by position.
    pub fn header(self, header: bool) -> Self {
        self.option("header", header)
    }

    pub fn separator(self, separator: char) -> Self {
        self.option("sep", separator)
    }
}

#[async_trait]
impl IntoTable for Csv {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let mut options = self.0.reader();
        let (dialect, infer_types) = (Dialect::read(&mut options), options.flag("inferSchema").unwrap_or(true));
        table::open(CsvFormat { dialect, infer_types }, options).await
    }
}

struct CsvFormat {
    dialect: Dialect,
    infer_types: bool,
}

impl Format for CsvFormat {
    const NAME: &str = "csv";

    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef> {
        let sheets = files.iter().map(|file| Sheet::read(file, &self.dialect)).collect::<Result<Vec<_>>>()?;
        let field = |(position, name): (usize, String)| {
            let mut values = Vec::new();
            for sheet in &sheets {
                let index = sheet.column_index(&name, position)?;
                values.extend(sheet.records.iter().filter_map(|record| self.dialect.cell(record, index)));
            }
            if !self.infer_types {
                return Ok(Field::new(name, DataType::Utf8, true));
            }
            if let Some(stray) = cells::stray_among_numbers(&values).map(excerpt) {
                tracing::warn!(
                    "column `{name}` is read as STRING, since `{stray}` is no number; see `schema` and `nullValue`"
                );
            }
            Ok(Field::new(name, cells::infer(&values), true))
        };
        let fields = sheets[0].column_names()?.into_iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(Schema::new(fields)))
    }

    fn read(&self, file: &Path, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        if let Some(field) = schema.fields().iter().find(|field| field.data_type().is_nested()) {
            let problem = format!("column `{}`: CSV cannot hold {}", field.name(), type_name(field.data_type()));
            return Err(Error::invalid(problem).with_help("read it as STRING, and parse that with `from_json`"));
        }
        let sheet = Sheet::read(file, &self.dialect)?;
        let indices =
            schema.fields().iter().enumerate().map(|(position, field)| sheet.column_index(field.name(), position));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        sheet.check_widths(indices.len())?;
        let batch = |records: &[Record]| {
            let column = |(field, &index): (&FieldRef, &usize)| {
                let values: Vec<_> = records.iter().map(|record| self.dialect.cell(record, index)).collect();
                cells::parse(field, &values).map_err(|row| sheet.error_at(&records[row], misfit(field, values[row])))
            };
            let columns = schema.fields().iter().zip(&indices).map(column).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        sheet.records.chunks(BATCH_ROWS).map(batch).collect()
    }
}

fn misfit(field: &Field, value: Option<&str>) -> String {
    let problem = match value {
        Some(value) => format!("`{}` does not fit {}", excerpt(value), expectation(field.data_type())),
        None => "it is empty, but the schema says NOT NULL".to_owned(),
    };
    format!("column `{}`: {problem}", field.name())
}
